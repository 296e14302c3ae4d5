version: 2
project_name: troupe

builds:
  - main: ./cmd/troupe
    env: [CGO_ENABLED=0]
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/troupe/troupe/internal/version.linked=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides: [{goos: windows, formats: [zip]}]

nfpms:
  - formats: [deb]
    description: Runs AI agents and teams of agents on the Model Context Protocol.
    homepage: https://github.com/troupe/troupe
    maintainer: The troupe authors
    license: MIT
    section: utils
    recommends: [ca-certificates]
    contents:
      - {src: LICENSE, dst: /usr/share/doc/troupe/copyright}

release:
  github: {owner: troupe, name: troupe}

snapshot:
  version_template: "{{ incminor .Version }}-snapshot.{{ .ShortCommit }}"
