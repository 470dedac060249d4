"""The command line."""

import argparse
import os
import sys

import torch

from mxjit.portable.script.declared import Table
from mxjit.portable.script.predicting import of_group, predict, predict_groups
from mxjit.portable.script.saving import load_fit, load_group, save
from mxjit.portable.script.scoring import evaluate
from mxjit.portable.script.settings import ADAM, EPOCHS, GROUPS, TARGETS
from mxjit.portable.script.tables import read_table
from mxjit.portable.script.training import train_by_adam, train_by_newton, train_group_by_adam
from mxjit.portable.writer import named_columns, print_csv


def main() -> None:
    try:
        run_command()
        sys.stdout.flush()
    except BrokenPipeError:  # its reader, such as head, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush would fail too
        sys.exit(1)


def run_command() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=["predict", "evaluate", "train"])
    parser.add_argument("data", help="a CSV file")
    parser.add_argument("--weights", help="the file that train writes, and the other commands read")
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    if ADAM:
        parser.add_argument("--seed", type=int, default=0, help="for the starting weights and the batches")
    if GROUPS:
        parser.add_argument("--group", choices=[str(label) for label in GROUPS], help="use only this group")
    args = parser.parse_args()
    table: Table = read_table(args.data)
    if GROUPS:
        if args.group is None:
            if args.command != "predict" or args.weights:
                parser.error("say which --group")
            print_csv(named_columns(TARGETS if TARGETS else ["result"], predict_groups(table)))
            return
        table = of_group(table, args.group)
    if args.command == "train":
        if ADAM:
            torch.manual_seed(args.seed)
            model = train_group_by_adam(table, args.group, args.epochs) if GROUPS else train_by_adam(table, args.epochs)
        else:
            model = train_by_newton(table, load_group(args.group) if GROUPS else load_fit(), args.epochs)
        if args.weights:
            save(model, args.weights)
    else:
        model = load_group(args.group, args.weights) if GROUPS else load_fit(args.weights)
    if args.command == "predict":
        print_csv(named_columns(TARGETS if TARGETS else ["result"], predict(model, table)))
    else:
        for name, value in evaluate(model, table).items():
            print(f"{name} {value:.6g}")
