"""Looks for cliffs: times each way to start or wait for work, from each kind of caller.

Each line starts from the usual settings and changes one thing at a time. A cell is marked as a
cliff if a task costs over CLIFF times the usual, once the task's own work is allowed for.
"""

from dataclasses import dataclass
from itertools import product

from .cases import KINDS
from .programs import BenchError
from .report import number

ORIGINS = ("outside", "task", "attached", "loop")
CLIFF = 3
NOISE_NS = 30
WORK_ALLOWANCE = 1.3
WORK_FOR_EACH_TRIAL_US = 10000


@dataclass(frozen=True)
class Column:
    title: str
    setting: str = ""
    size_factor: float = 1
    work_us: int = 0


COLUMNS = [
    Column("usual"),
    *(Column(f"{us} µs", f"work_us={us}", work_us=us) for us in (1, 10, 100)),
    Column("size/10", size_factor=0.1),
    Column("size*10", size_factor=10),
    *(Column(f"{count} CPU", f"threads={count}") for count in (1, 2, 64)),
    Column("1 slot", "slots=1"),
    Column("forward", "protocol=1"),
    Column("token", "token=1"),
]


@dataclass(frozen=True)
class Way:
    name: str
    size: int
    is_parallel: int
    takes_token: int


def choose_ways(rota, names):
    lines = map(str.split, rota.ask("matrix", "size=1").splitlines())
    ways = {name: Way(name, *map(int, rest)) for name, *rest in lines}
    for name in names:
        if name not in ways:
            raise BenchError(f"no way '{name}'; choose from {', '.join(ways)}")
    return [ways[name] for name in names or ways]


def command_for(way, origin, kind, column, threads):
    size = round(way.size * column.size_factor)
    if column.work_us:
        size = min(size, WORK_FOR_EACH_TRIAL_US // column.work_us)
    return (f"matrix way={way.name} from={origin} size={size} ms=10 {column.setting} "
            f"{KINDS[kind]} threads={threads}").split()


def measure_line(rota, way, origin, kind, threads, repeats):
    """Returns the cells' text, the cliffs' commands and the failures."""
    cells, cliffs, failures = [], [], []
    usual = None
    for column in COLUMNS:
        if column.title == "token" and not way.takes_token:
            cells.append("- ")
            continue
        command = command_for(way, origin, kind, column, threads)
        try:
            ns = min(float(rota.ask(*command)) for _ in range(repeats))
        except BenchError as error:
            cells.append("FAILED ")
            failures.append(f"{' '.join(command)}: {error}")
            continue
        usual = usual or ns
        work_ns = 1000 * column.work_us / (threads if way.is_parallel else 1)
        is_cliff = ns > CLIFF * usual + NOISE_NS + WORK_ALLOWANCE * work_ns
        cells.append(number(ns) + ("!" if is_cliff else " "))
        cliffs += [" ".join(command)] * is_cliff
    return cells, cliffs, failures


def print_line(label, cells):
    print(f"{label:<35}" + "".join(f"{cell:>9}" for cell in cells), flush=True)


def run(rota, names, kinds, threads, repeats):
    """Prints the matrix, and returns whether every cell gave a figure."""
    ways = choose_ways(rota, names)
    print(f"Nanoseconds for each task, the best of {repeats}; ! marks a cliff.\n")
    print_line("Way, from, on", [f"{column.title} " for column in COLUMNS])
    all_cliffs, all_failures = [], []
    for way, origin, kind in product(ways, ORIGINS, kinds):
        cells, cliffs, failures = measure_line(rota, way, origin, kind, threads, repeats)
        print_line(f"{way.name}, {origin}, {kind}", cells)
        all_cliffs += cliffs
        all_failures += failures
    for heading, commands in (("Cliffs", all_cliffs), ("Failures", all_failures)):
        print(f"\n{heading}: {len(commands)}")
        for command in commands:
            print(f"  {rota.command[0]} {command}")
    return not all_failures
