// Package project holds tests of the repository as a whole: that imports follow the layers, that the manual's links and
// code are right, that the API is the one on record, and that the files of earlier releases still open.
package project
