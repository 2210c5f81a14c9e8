"""The example service. Usage: service.py [--profile NAME] COMMAND..."""

import argparse
import json
import re
from concurrent.futures import ThreadPoolExecutor

from server import HOST, Client, Server, running

MIB = 1 << 20


def scrape(client: Client) -> dict[str, int]:
    answer = client.ask("/metrics")
    assert answer.headers[b"content-type"] == b"text/plain; version=0.0.4"
    page, samples = answer.body.decode(), {}
    for line in page.splitlines():
        if not line.startswith("# "):
            sample = re.fullmatch(r'ravelin_((\w+)(?:\{slot_size="\d+"\})?) (\d+)', line)
            assert sample and sample[1] not in samples and f"# TYPE ravelin_{sample[2]} " in page, line
            samples[sample[1]] = int(sample[3])
    return samples


def echo_many(server: Server, seed: int) -> None:
    with server.connect() as client:
        for number in range(500):
            body = b"%d:%d " % (seed, number) * number
            assert client.ask("/echo", body).body == body


def status_of(server: Server, headers: str) -> int:
    with server.connect() as client:
        client.socket.sendall(f"POST /echo HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        return client.receive().status


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--profile", default="default")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    service = running(
        lambda _, port: [*arguments.command, f"{HOST}:{port}"],
        options=f"profile={arguments.profile}",
        warning=f"ravelin: warning: `memory_limit=256m` refused a block of {300 * MIB} bytes",
    )
    with service as server, server.connect() as client:
        with ThreadPoolExecutor(4) as threads:
            echoes = [threads.submit(echo_many, server, seed) for seed in range(4)]
            for _ in range(20):
                scrape(client)
            for echo in echoes:
                echo.result()

        with server.connect() as slow:
            slow.send("/echo", headers=f"Content-Length: {20 * MIB}\r\n")
            server.wait_until(lambda: scrape(client)["large_bytes"] == 20 * MIB)
            # A block is counted a moment before its sample is noted.
            sample = b"\n1: %d [0: 0] @ 0x" % (20 * MIB)
            server.wait_until(lambda: sample in client.ask("/debug/pprof/heap").body)
        server.wait_until(lambda: scrape(client)["large_blocks"] == 0)

        assert status_of(server, f"Content-Length: {300 * MIB}") == 503
        assert status_of(server, "Content-Length: many") == 400
        assert client.ask("/nowhere").status == 404
        assert client.ask("/trim", b"").body == b"true\n"

        metrics = scrape(client)
        in_classes = sum(count for name, count in metrics.items() if name.startswith("class_blocks"))
        assert in_classes == metrics["live_blocks"] > 0 and metrics["violations_total"] == 0
        assert metrics["live_bytes"] < MIB and 20 * MIB < metrics["peak_bytes"] < 40 * MIB

        stats = json.loads(client.ask("/stats").body)
        assert stats["peak_bytes"] == metrics["peak_bytes"]
        assert sum(row["live_bytes"] for row in stats["classes"]) == stats["live_bytes"] > 0
    print("service: right answers, and sound metrics")


if __name__ == "__main__":
    main()
