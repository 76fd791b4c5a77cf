module github.com/runnel-ml/runnel/tools

go 1.26
