"""A quick share of scripts/check_opinfo.sh."""

import opinfo
import torch

from kerf.torch._rules import RULES

IRREGULAR = r"^(cum|sort|argsort|topk|scatter|index_(put|add|copy|fill)|s.*_scatter|_foreach_(add|lerp|norm))"


def test_samples_of_any_op():
    assert opinfo.main(["--trials", "30", "--seconds", "20"]) == 0


def test_samples_of_scans_sorts_and_scatters():
    assert opinfo.main(["--trials", "25", "--seconds", "20", "--filter", IRREGULAR]) == 0


def test_a_wrong_rule_is_found(monkeypatch, capsys):
    monkeypatch.setitem(RULES, torch.ops.aten.sin, RULES[torch.ops.aten.cos])
    assert opinfo.main(["--trials", "3", "--filter", "^sin$"]) == 1
    assert "FAILED: sin" in capsys.readouterr().out
