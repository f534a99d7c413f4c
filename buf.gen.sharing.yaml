# Run after `buf generate`, as `buf generate --template buf.gen.sharing.yaml`. It adds
# the decoders that do not copy, for the only messages that need them.
version: v2
inputs:
  - directory: .
    paths: [proto/covey/v1/call.proto, proto/covey/v1/mux.proto]
plugins:
  - local: [go, tool, protoc-gen-go-vtproto]
    out: .
    opt: [module=github.com/coveydb/covey, features=marshal+unmarshal+unmarshal_unsafe+size]
