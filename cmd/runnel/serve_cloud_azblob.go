//go:build cloud || azblob

package main

import _ "gocloud.dev/blob/azureblob" // registers azblob://
