# Regenerate with `buf generate`. The plugins are tools of go.mod.
version: v2
plugins:
  - local: [go, tool, protoc-gen-go]
    out: .
    opt: module=github.com/coveydb/covey
  - local: [go, tool, protoc-gen-go-grpc]
    out: .
    opt: module=github.com/coveydb/covey
  - local: [go, tool, protoc-gen-go-vtproto]
    out: .
    opt: [module=github.com/coveydb/covey, features=marshal+unmarshal+size]
