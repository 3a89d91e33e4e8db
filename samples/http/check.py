"""Usage: check.py SERVER CONNECTIONS [TEST...]

Drives the HTTP server with curl and with raw sockets, on loopback. Each test has its own server.
"""

import os
import re
import resource
import select
import signal
import socket
import struct
import subprocess
import sys
import time
import unittest

SERVER, CONNECTIONS = sys.argv.pop(1), int(sys.argv.pop(1))
PATIENCE = 60  # seconds
NEVER, SOON = 3_600_000, 100  # milliseconds
ENDLESS = f"/primes/{2**32 - 1}"  # hours of work

# The server inherits these. By default ThreadSanitizer sleeps for a second at each exit.
os.environ["ROTA_CPUS"] = "2"
os.environ["TSAN_OPTIONS"] = os.environ.get("TSAN_OPTIONS", "") + " atexit_sleep_ms=0"
_, DESCRIPTORS = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, DESCRIPTORS))


def get(path, headers=""):
    return f"GET {path} HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n".encode()


class Client:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), PATIENCE)
        self.input = self.socket.makefile("rb", 256)
        self.send = self.socket.sendall

    def response(self):
        """Returns the status and the body, or None if the server has closed the connection."""
        head = "".join(line.decode() for line in iter(lambda: self.input.readline().strip(), b""))
        if not head:
            return None
        body = self.input.read(int(re.search(r"Content-Length: (\d+)", head)[1]))
        return int(head.split()[1]), body.decode().removesuffix("\n")

    def begin(self, data):
        """Returns once the server has read `data`, which comes in one piece with a request."""
        self.send(get("/echo/ready") + data)
        assert self.response() == (200, "ready")

    def close(self):
        self.input.close()
        self.socket.close()

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()


class HttpServer(unittest.TestCase):
    def start(self, request_ms=NEVER, idle_ms=NEVER):
        self.process = subprocess.Popen(
            [SERVER, "0", str(request_ms), str(idle_ms)], stdout=subprocess.PIPE, text=True)
        self.addCleanup(self.process.stdout.close)
        self.addCleanup(self.process.wait)
        self.addCleanup(self.process.kill)
        self.port = int(self.process.stdout.readline().removeprefix("listening on 127.0.0.1:"))

    def tearDown(self):
        """With limits of NEVER, the server exits only if no client has left work behind."""
        self.process.terminate()
        self.assertEqual(self.process.wait(PATIENCE), 0)

    def connect(self):
        client = Client(self.port)
        self.addCleanup(client.close)
        return client

    def assert_ends_with(self, client, status):
        self.assertEqual(client.response()[0], status)
        self.assertIsNone(client.response())
        client.close()

    def curl(self, options, *paths):
        urls = [f"http://127.0.0.1:{self.port}{path}" for path in paths]
        return subprocess.check_output(
            ["curl", "--disable", "--noproxy", "*", "--no-progress-meter", *options, *urls],
            text=True, timeout=PATIENCE)

    def test_curl_keeps_its_connection(self):
        self.start()
        output = self.curl(["--write-out", "%{num_connects}\n"], "/echo/hi", "/primes/1000", "/x")
        self.assertEqual(output.splitlines(), ["hi", "1", "168", "0", "404 Not Found", "0"])

    def test_answers_are_cached(self):
        self.start()
        for number, status, answer in (100, "OK", 25), (100, "Cached", 25), (1121, "OK", 187):
            lines = self.curl(["--include"], f"/primes/{number}").splitlines()
            self.assertEqual((lines[0], lines[-1]), (f"HTTP/1.1 200 {status}", str(answer)))

    def test_many_connections_are_open_at_once(self):
        self.start()
        clients = [self.connect() for _ in range(min(CONNECTIONS, DESCRIPTORS - 100))]
        for number, client in enumerate(clients):
            client.send(get(f"/echo/{number}"))
        for number, client in enumerate(clients):
            self.assertEqual(client.response(), (200, str(number)))
        self.process.terminate()
        for client in clients:
            self.assertIsNone(client.response())
            client.reset()  # so that thousands of ports are not left in TIME_WAIT

    def test_pipelined_requests_are_answered_in_order(self):
        self.start()
        client = self.connect()
        client.send(get("/primes/100000") + get("/echo/" + "x" * 3000) * 3 + get("/primes/10"))
        self.assertEqual([client.response()[1] for _ in range(5)], ["9592", *["x" * 3000] * 3, "4"])

    def test_these_requests_end_the_connection(self):
        self.start()
        for request, status in [
            (get("/echo/", "connection: close\r\n"), 200),
            (b"GET /echo/ HTTP/1.0\r\n\r\n", 200),
            (b"GET /\r\n\r\n", 400),
            (get("/echo/\0"), 400),
            *[(get(f"/primes/{number}"), 400) for number in ("", -1, "1x", 2**32, 10**30)],
            (get("/echo/", "Content-Length: 2\r\n") + b"hi", 413),
            (get("/echo/" + "x" * 20_000), 431),
            (b"PUT / HTTP/1.1\r\n\r\n", 501),
        ]:
            with self.subTest(request[:60]):
                client = self.connect()
                client.send(request)
                self.assert_ends_with(client, status)

    def test_an_idle_client_is_closed(self):
        self.start(idle_ms=SOON)
        self.assertIsNone(self.connect().response())

    def test_a_trickle_does_not_put_off_the_deadline(self):
        self.start(request_ms=SOON)
        client = self.connect()
        while not select.select([client.socket], [], [], 0.02)[0]:
            client.send(b"G")
        self.assert_ends_with(client, 408)

    def test_the_deadline_stops_heavy_work(self):
        self.start(request_ms=SOON)
        client = self.connect()
        client.send(get(ENDLESS))
        self.assert_ends_with(client, 503)

    def test_canceled_work_does_not_wait_for_its_turn(self):
        self.start()
        clients = [self.connect() for _ in range(10)]
        for client in clients:
            client.begin(get(ENDLESS))
        for client in reversed(clients):
            client.socket.shutdown(socket.SHUT_WR)
            self.assert_ends_with(client, 503)

    def test_a_client_that_never_reads_is_dropped(self):
        self.start(request_ms=SOON)
        client = self.connect()
        with self.assertRaises(ConnectionError):
            while True:
                client.send(get("/echo/" + "x" * 4000))

    def test_slow_and_heavy_clients_delay_nobody_and_may_vanish(self):
        self.start()
        vanishing = []
        for leave in Client.close, Client.reset:
            for data in b"", b"GET /ec", get(ENDLESS), get(ENDLESS) * 2:
                client = self.connect()
                client.begin(data)
                vanishing.append((leave, client))
        slow = self.connect()
        for byte in get("/echo/slow"):
            slow.send(bytes([byte]))
            time.sleep(0.001)
        self.assertEqual(slow.response(), (200, "slow"))
        for leave, client in vanishing:
            leave(client)

    def test_sigterm_answers_the_requests_that_have_begun(self):
        self.start()
        idle, busy, request = self.connect(), self.connect(), get("/primes/1000")
        idle.begin(b"")
        busy.begin(request[:10])
        self.process.send_signal(signal.SIGTERM)
        self.assertEqual(self.process.stdout.readline(), "stopping\n")
        self.assertIsNone(idle.response())
        busy.send(request[10:])
        self.assertEqual(busy.response(), (200, "168"))
        self.assertIsNone(busy.response())
        busy.close()


unittest.main()
