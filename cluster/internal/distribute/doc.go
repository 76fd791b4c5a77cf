// Package distribute has the passes over graphs that only matter with several devices.
package distribute
