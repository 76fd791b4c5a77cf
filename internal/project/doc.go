// Package project holds tests of the repository as a whole: that imports follow the layers, and that the manual's links
// lead somewhere.
package project
