"""Usage: check_base64.py PROGRAM

Compares the encoder with Python's, and checks its errors, Ctrl-C, and that its memory stays flat.
"""

import base64
import os
import random
import re
import signal
import subprocess
import sys
import unittest
from pathlib import Path

PROGRAM = sys.argv.pop(1)
BLOCK = 57 * 1024
MIB = 1 << 20
TIMEOUT = 100


def encode(cpus=4, **streams):
    return subprocess.run(
        [PROGRAM],
        env={**os.environ, "ROTA_CPUS": str(cpus)},
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams},
        timeout=TIMEOUT, check=False)


def peak_memory(process):
    status = Path(f"/proc/{process.pid}/status").read_text("ascii")
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024


class Base64(unittest.TestCase):
    def test_output_is_complete_and_in_order(self):
        generator = random.Random(1)
        for cpus in (1, 2, 64):
            for size in (0, 1, 2, 3, 57, BLOCK - 1, BLOCK, BLOCK + 1, 3 * MIB):
                with self.subTest(cpus=cpus, size=size):
                    data = generator.randbytes(size)
                    run = encode(cpus, input=data)
                    self.assertEqual((run.returncode, run.stderr), (0, b""))
                    self.assertTrue(run.stdout == base64.encodebytes(data))

    def test_memory_does_not_grow_with_the_input(self):
        peaks = []
        with subprocess.Popen([PROGRAM], env={**os.environ, "ROTA_CPUS": "2"},
                              stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as process:
            for mebibytes in (16, 48):
                for _ in range(mebibytes):
                    process.stdin.write(bytes(MIB))
                peaks.append(peak_memory(process))
        self.assertEqual(process.returncode, 0)
        self.assertLess(peaks[1] - peaks[0], 12 * MIB)

    def test_a_failed_write_stops_an_endless_input(self):
        with open("/dev/zero", "rb") as endless, open("/dev/full", "wb") as full:
            run = encode(stdin=endless, stdout=full)
        self.assertEqual(run.returncode, 1)
        self.assertEqual(run.stderr, b"standard output: no space left on device\n")

    def start_on_idle_input(self, stdout, cpus):
        """Starts the encoder on a pipe that brings one block, and then stays open."""
        self.input, writer = os.pipe()
        self.addCleanup(os.close, self.input)
        self.addCleanup(os.close, writer)
        process = subprocess.Popen(
            [PROGRAM], env={**os.environ, "ROTA_CPUS": str(cpus)},
            stdin=self.input, stdout=stdout, stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        os.write(writer, bytes(BLOCK))
        return process

    def assert_ends(self, process, status, message):
        self.assertEqual((process.wait(TIMEOUT), process.stderr.read()), (status, message))
        self.assertTrue(os.get_blocking(self.input))

    def test_a_failed_write_stops_an_idle_input(self):
        for cpus in (1, 4):
            with self.subTest(cpus=cpus):
                reader, writer = os.pipe()
                os.close(reader)
                self.addCleanup(os.close, writer)
                process = self.start_on_idle_input(writer, cpus)
                self.assert_ends(process, 1, b"standard output: broken pipe\n")

    def test_ctrl_c_stops_an_idle_input(self):
        text = base64.encodebytes(bytes(BLOCK))
        # A block's text is more than a pipe holds. If it is not taken, the write is waiting too.
        for cpus, taken in (1, len(text)), (4, len(text)), (4, 1):
            with self.subTest(cpus=cpus, taken=taken):
                process = self.start_on_idle_input(subprocess.PIPE, cpus)
                self.assertTrue(process.stdout.read(taken) == text[:taken])
                process.send_signal(signal.SIGINT)
                self.assert_ends(process, -signal.SIGINT, b"")

    def test_a_failed_read_is_reported(self):
        directory = os.open("/", os.O_RDONLY)
        self.addCleanup(os.close, directory)
        run = encode(stdin=directory)
        self.assertEqual(run.returncode, 1)
        self.assertEqual(run.stderr, b"standard input: illegal operation on a directory\n")


unittest.main()
