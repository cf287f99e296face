"""Ten times: publishes three readings over TLS, and leaves before they are acknowledged."""

import socket
import ssl
import sys
import time


def text(value: str) -> bytes:
    return len(value).to_bytes(2, "big") + value.encode()


def packet(kind: int, body: bytes) -> bytes:
    return bytes([kind, len(body)]) + body


context = ssl.create_default_context(cafile="tls/ca.pem")
context.load_cert_chain("tls/client-gh1.pem", "tls/client-gh1-key.pem")
login = text("MQTT") + b"\x04\xc2\x00\x3c" + text("hasty") * 2 + text(sys.argv[2])
for _ in range(10):
    plain = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
    with context.wrap_socket(plain, server_hostname="127.0.0.1") as link:
        link.sendall(packet(0x10, login))
        assert link.recv(4) == b"\x20\x02\x00\x00"
        topic = text("agri/dev/hasty/telemetry")
        readings = [packet(0x32, topic + bytes([0, n]) + b'{"a":1}') for n in (1, 2, 3)]
        link.sendall(b"".join(readings) + packet(0xE0, b""))
        link.shutdown(socket.SHUT_WR)
        time.sleep(0.2)
