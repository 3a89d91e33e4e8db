"""Usage: tools_test.py WATCHED GDB_SCRIPT TOOL

Runs the scenes of watched.c under one tool. Exits with 77, a skip, if that is not installed.
"""

import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

WATCHED, GDB_SCRIPT = map(os.path.abspath, sys.argv[1:3])
TOOL = sys.argv[3]


def run(*command, variables=None, **options):
    done = subprocess.run(command, env={**os.environ, **(variables or {})}, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, encoding="utf-8", errors="replace", timeout=200,
                          check=False, **options)
    return done.returncode, done.stdout


def allow_cores():
    most = resource.getrlimit(resource.RLIMIT_CORE)[1]
    resource.setrlimit(resource.RLIMIT_CORE, (most, most))


class Gdb(unittest.TestCase):
    def debug(self, commands, *arguments):
        words = [word for command in commands for word in ("-ex", command)]
        status, output = run("gdb", "-batch", "-nx", "-x", GDB_SCRIPT, *words, *arguments)
        self.assertEqual(status, 0, output)
        self.assertNotRegex(output, r"Python Exception|Backtrace stopped")
        return output

    def assert_lists_the_fibers(self, output):
        fibers = dict(re.findall(r'^Fiber \d+ on thread \d+ of scheduler 0, task "(\w+)": (.*?)(?=^Fiber|\Z)',
                                 output, re.M | re.S))
        self.assertEqual(set(fibers), {"first", "second", "culprit"}, output)
        for name, ticket in ("first", 1001), ("second", 1002):
            self.assertRegex(fibers[name], rf"(?s)\Awaiting: event 0x\w+\n#.*"
                             rf"rota_event_wait .*wait_with_ticket .*ticket = {ticket}\n.*queue_up ")
        self.assertRegex(fibers["culprit"], r"(?s)\Arunning\n.*raise .*crash ")
        for text in fibers.values():
            self.assertIn("rota__os_stack_base", re.findall(r"^#.*", text, re.M)[-1])

    def test_it_lists_the_fibers_of_a_live_process(self):
        self.assert_lists_the_fibers(self.debug(["run stopped", "rota-fibers -full"], WATCHED))

    def test_it_lists_the_fibers_in_a_core_file(self):
        if re.search(r"[|/]", Path("/proc/sys/kernel/core_pattern").read_text("utf-8")):
            self.skipTest("core files go elsewhere")
        with tempfile.TemporaryDirectory() as directory:
            run(WATCHED, "stopped", cwd=directory, preexec_fn=allow_cores)
            core = next(Path(directory).iterdir(), None) or self.skipTest("core files are off")
            self.assert_lists_the_fibers(self.debug(["rota-fibers -full"], WATCHED, core))

    def test_it_says_what_is_wrong_with_its_arguments(self):
        output = self.debug(["run stopped", "rota-fibers x", "rota-fibers 99999"], WATCHED)
        self.assertIn("Usage: rota-fibers", output)
        self.assertIn("No fiber 99999 is in use", output)

    def test_it_can_list_one_fiber_and_leaves_gdb_as_it_was(self):
        look = ["echo <<\\n", "frame", "backtrace", "echo >>\\n"]
        output = self.debug(["run stopped", "up", *look, "rota-fibers", *look, "rota-fibers 1"], WATCHED)
        before, after = re.findall(r"<<.*?>>", output, re.S)
        self.assertEqual(before, after)
        self.assertEqual(re.findall(r"^Fiber (\d+)", output.split(">>")[-1], re.M), ["1"])


class Checker(unittest.TestCase):
    def play(self, scene):
        return run(WATCHED, scene)

    def assert_clean(self, scene):
        self.assertEqual(self.play(scene), (0, ""))

    def assert_finds(self, scene, pattern):
        status, output = self.play(scene)
        self.assertRegex(output, "(?s)" + pattern)
        self.assertNotEqual(status, 0)

    def test_a_correct_program_is_clean(self):
        self.assert_clean("correct")


class Valgrind(Checker):
    def play(self, scene):
        # What the threads of a program that exits while they run have, it counts as possibly lost.
        return run("valgrind", "--quiet", "--fair-sched=yes", "--error-exitcode=1", "--leak-check=full",
                   *(["--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"]
                     if scene == "exit_while_waiting" else []),
                   WATCHED, scene, variables={"ROTA_TEST_SLOWDOWN": "30"})

    def test_what_a_waiting_task_holds_is_no_leak(self):
        self.assert_clean("exit_while_waiting")

    def test_a_leak_is_found(self):
        self.assert_finds("leak", r"333 bytes in 1 blocks are definitely lost.*lose_memory")


class Address(Checker):
    fake_stacks = 1

    def play(self, scene):
        return run(WATCHED, scene,
                   variables={"ASAN_OPTIONS": f"detect_stack_use_after_return={self.fake_stacks}"})

    def test_what_a_waiting_task_holds_is_no_leak(self):
        for self.fake_stacks in 0, 1:
            self.assert_clean("exit_while_waiting")

    def test_a_leak_is_found(self):
        self.assert_finds("leak", r"Direct leak of 333 byte.*lose_memory")

    def test_a_write_past_an_array_is_found(self):
        for self.fake_stacks in 0, 1:
            self.assert_finds("overrun", r"stack-buffer-overflow.*write_past_array")

    def test_a_use_after_return_is_found(self):
        self.assert_finds("use_after_return", r"stack-use-after-return.*read_ended_frame")


class Thread(Checker):
    def test_a_race_between_workers_is_found(self):
        self.assert_finds("race", r"data race.*#0 write_unordered.*#0 write_unordered.*'contested'")


if TOOL in ("gdb", "valgrind") and not shutil.which(TOOL):
    sys.exit(77)
unittest.main(argv=[sys.argv[0], TOOL.capitalize()])
