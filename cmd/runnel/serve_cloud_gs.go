//go:build cloud || gs

package main

import _ "gocloud.dev/blob/gcsblob" // registers gs://
