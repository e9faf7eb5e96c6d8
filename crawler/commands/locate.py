"""Print where an installed NVIDIA library is: the folder that holds its lib and include."""

from __future__ import annotations

import argparse

from crawler.cli import options
from crawler.cli.output import print_json, print_lines
from crawler.doctor.diagnosis import locate_library

EXAMPLE = "nccl --lib libnccl.so"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="nccl, nvshmem, cudnn, cublas, ...")
    parser.add_argument("--lib", metavar="FILE", help="a file that must be there, as libnccl.so")
    options.add_python_exe(parser)
    options.add_format(parser)


def run(arguments: argparse.Namespace) -> int:
    root, lib = locate_library(arguments.name, arguments.lib, arguments.python_exe)
    if arguments.format == "json":
        print_json({"name": arguments.name, "root": root, "lib": lib})
    else:
        print_lines([root])
    return 0
