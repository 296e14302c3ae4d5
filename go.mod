module github.com/troupe/troupe

go 1.26.0
