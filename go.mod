module github.com/troupe/troupe

go 1.26.0

require github.com/expr-lang/expr v1.18.1

require golang.org/x/text v0.44.0

require github.com/google/jsonschema-go v0.4.3
