"""Opens calls to the specimen at the address in the first argument, and says how each one ends."""

import sys

import grpc

# As protobuf: a UInt64Value of 600,000, and an empty message.
FOR_EVER, EMPTY = bytes([0x08, 0xC0, 0xCF, 0x24]), b""

channel = grpc.insecure_channel(sys.argv[1], options=[("grpc.enable_http_proxy", 0)])
print("check", channel.unary_unary("/grpc.health.v1.Health/Check")(EMPTY).hex())
unary = channel.unary_unary("/specimen.Specimen/Slow").future(FOR_EVER)
streams = {
    "watch": channel.unary_stream("/grpc.health.v1.Health/Watch")(EMPTY),
    "ticks": channel.unary_stream("/specimen.Specimen/Ticks")(FOR_EVER),
}
for stream in streams.values():
    next(stream)
print("the calls are open", flush=True)

for name, stream in streams.items():
    try:
        for message in stream:
            print(name, message.hex())
    except grpc.RpcError:
        pass
    print(name, stream.code().name, stream.details())
print("unary", unary.code().name, unary.details())
