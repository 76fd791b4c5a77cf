//go:build cloud || s3

package main

import _ "gocloud.dev/blob/s3blob" // registers s3://
