// Package limits holds only tests: that requests past the limits fail without ending the process, and that below them
// cost is linear. See docs/reference/limits.md.
package limits
