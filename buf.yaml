version: v2
lint:
  use: [STANDARD]
  ignore_only:
    # The gateway hands its messages on to the room unchanged.
    RPC_REQUEST_RESPONSE_UNIQUE:
      - moothall/v1/gateway.proto
      - moothall/v1/room.proto
breaking:
  use: [FILE]
