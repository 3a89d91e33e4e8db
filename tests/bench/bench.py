#!/usr/bin/env python3
"""Measures Rota beside every peer that is installed, and judges the ratios against its targets.

The exit status is 1 if a program failed or got a wrong result. A missed target is not a failure.
"""

import argparse
import os
import shlex
import sys
import time
from dataclasses import replace
from pathlib import Path

sys.dont_write_bytecode = True  # Before the imports below, to keep the checkout clean.

from driver import cases, matrix, measure, programs, report


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def parse_arguments(all_cases):
    parser = argparse.ArgumentParser(
        prog="./run bench", description=__doc__,
        epilog=f"Rows: {', '.join(dict.fromkeys(case.row for case in all_cases))}. "
               f"Set {programs.PREFIX_VARIABLE} to a conda prefix to add the peers in it.")
    parser.add_argument("rows", nargs="*", metavar="ROW[:TEXT]",
                        help="these rows only; with TEXT, the cases whose title or command has it")
    parser.add_argument("--peers", metavar="A,B", type=lambda text: text.split(","),
                        help="these programs only; Rota always runs, so `rota` is Rota alone")
    parser.add_argument("--repeats", metavar="N", type=positive,
                        help="give each case exactly N rounds (default: 5, fewer where slow)")
    parser.add_argument("--runs", metavar="N", type=positive, default=1,
                        help="go through all the cases N times, and report the medians")
    parser.add_argument("--kind", choices=cases.KINDS,
                        help="this kind of scheduler only (default: both, but threads alone from "
                             "the row `memory` on)")
    parser.add_argument("--matrix", metavar="WAY", nargs="*",
                        help="instead, look for cliffs in each of Rota's ways to start or wait for "
                             "work, or in the named ones")
    parser.add_argument("--list", action="store_true", help="list the cases and their commands")
    parser.add_argument("--build", action="store_true", help="only build the programs")
    parser.add_argument("--markdown", metavar="FILE", type=Path, help="also write a table")
    parser.add_argument("--svg", metavar="FILE", type=Path, help="also draw the ratios")
    parser.add_argument("--build-dir", metavar="DIR", type=Path,
                        default=programs.CHECKOUT / "build-bench", help="default: build-bench")
    parser.add_argument("--library", metavar="DIR", type=lambda text: Path(text).resolve(),
                        default=programs.CHECKOUT,
                        help="measure the Rota of another checkout, with this one's programs")
    arguments = parser.parse_args()
    arguments.build_dir = arguments.build_dir.resolve()
    if arguments.library != programs.CHECKOUT:
        arguments.build_dir /= "-".join(["of", *arguments.library.parts[1:]])
    arguments.kinds = [arguments.kind] if arguments.kind else list(cases.KINDS)
    if not programs.has_fibers(arguments.library):
        if arguments.kind == cases.FIBERS:
            parser.error(f"the Rota in {arguments.library} has no fibers")
        arguments.kinds = [cases.THREADS]
    if arguments.matrix is not None and (arguments.rows or arguments.runs > 1 or
                                         arguments.markdown or arguments.svg):
        parser.error("--matrix takes no rows or --runs, and writes no files")
    for path in (arguments.markdown, arguments.svg):
        if path and not path.parent.is_dir():
            parser.error(f"{path.parent} is not a directory")
    return arguments


def narrow_to(kinds, case):
    if case.fibers_on_request and cases.THREADS in kinds:
        kinds = [cases.THREADS]
    return replace(case, kinds=tuple(kind for kind in case.kinds if kind in kinds))


def choose_cases(all_cases, patterns, kinds):
    all_cases = [narrow_to(kinds, case) for case in all_cases if set(case.kinds) & set(kinds)]
    chosen = []
    for pattern in patterns:
        row, _, words = pattern.partition(":")
        matches = [case for case in all_cases
                   if case.row == row and (words in case.title or words in case.command)]
        if not matches:
            raise programs.BenchError(f"no case matches '{pattern}'; see --list")
        chosen += matches
    return [case for case in all_cases if case in chosen or not patterns]


def build_programs(keys, build_dir, library):
    known = programs.all_programs(build_dir, library)
    known_keys = [program.key for program in known]
    for key in keys or []:
        if key not in known_keys:
            raise programs.BenchError(f"no peer '{key}'; choose from {', '.join(known_keys)}")
    wanted = [program for program in known if not keys or program.key in ["rota", *keys]]
    for program in wanted:
        if program.missing:
            print(f"Skipping {program.name}. To add it: {program.missing}")
    present = [program for program in wanted if not program.missing]
    print(f"Building in {build_dir} ...", flush=True)
    programs.build(present, build_dir, library)
    return present


def run_once(chosen, built, threads, repeats):
    print(f"\n{report.TEXT_HEADING}", flush=True)
    start = time.monotonic()
    results = []
    for case in chosen:
        results.append(measure.measure(case, built, threads, repeats))
        print(report.text(results[-1]), flush=True)
    print(f"\nThat took {time.monotonic() - start:.0f} s. {report.totals(results)}")
    return results


def run_cases(chosen, arguments, threads):
    """Returns whether every program gave a figure."""
    built = build_programs(arguments.peers, arguments.build_dir, arguments.library)
    setting = report.setting(built, threads)
    if arguments.runs > 1:
        setting.append(f"Each figure is the median of {arguments.runs} runs, and each ratio the "
                       "median of their ratios.")
    print(*setting, report.LEGEND, sep="\n")
    runs = [run_once(chosen, built, threads, arguments.repeats) for _ in range(arguments.runs)]
    results = runs[0]
    if arguments.runs > 1:
        results = [measure.median_of(same) for same in zip(*runs)]
        print("\nThe medians of those runs:", report.TEXT_HEADING, *map(report.text, results), "",
              report.totals(results), sep="\n")
    if arguments.markdown:
        options = [f"--peers={','.join(arguments.peers)}"] if arguments.peers else []
        options += [f"--kind={arguments.kind}"] if arguments.kind else []
        options += [f"--repeats={arguments.repeats}"] if arguments.repeats else []
        options += [f"--runs={arguments.runs}"] if arguments.runs > 1 else []
        command = shlex.join(["./run", "bench", *arguments.rows, *options])
        arguments.markdown.write_text(report.markdown(results, setting, command), "utf-8")
    if arguments.svg:
        arguments.svg.write_text(report.svg(results, setting), "utf-8")
    return not any(each.error for result in results for each in result.contenders)


def main():
    # Not every peer can be told how many threads to use, but each follows the affinity mask.
    threads = len(os.sched_getaffinity(0))
    all_cases = cases.all_cases(threads)
    arguments = parse_arguments(all_cases)
    chosen = choose_cases(all_cases, arguments.rows, arguments.kinds)
    if arguments.list:
        for case in chosen:
            print(f"{case.row + ': ' + case.title:<44} {case.command}")
        return True
    if arguments.build:
        build_programs(arguments.peers, arguments.build_dir, arguments.library)
        return True
    load = os.getloadavg()[0]
    if load > threads / 2:
        print(f"The load average is {load:.1f}. On a busy machine the figures mean little.")
    if arguments.matrix is not None:
        [rota] = build_programs(["rota"], arguments.build_dir, arguments.library)
        return matrix.run(rota, arguments.matrix, arguments.kinds, threads, arguments.repeats or 1)
    return run_cases(chosen, arguments, threads)


if __name__ == "__main__":
    try:
        sys.exit(0 if main() else 1)
    except (programs.BenchError, OSError) as failure:
        sys.exit(f"bench: {failure}")
    except KeyboardInterrupt:
        sys.exit(130)
