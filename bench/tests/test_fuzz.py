"""The targets of bench/fuzz on their seeds alone, which needs no fuzzer."""

import importlib
import json
from types import SimpleNamespace

import pytest
from bench.fuzz import TARGETS
from bench.fuzz.check import check_growth, joined

CHECKS = {
    f"{target}.{check.name}": check
    for target in TARGETS
    for check in importlib.import_module(f"bench.fuzz.{target}").CHECKS
}


def run_seeds(name):
    assert CHECKS[name].seeds
    for seed in CHECKS[name].seeds:
        CHECKS[name].run(seed)


@pytest.mark.parametrize("name", CHECKS)
def test_each_property_holds_on_its_seeds(name):
    run_seeds(name)


def always(*_, **__):
    return True


@pytest.mark.filterwarnings("ignore:Bool value")
@pytest.mark.parametrize(
    ("name", "guard", "fault"),
    [
        ("frames.at_guest", "moothall.sealed.batches.is_signed", always),
        ("frames.at_relay", "moothall_relay.service.is_signed", always),
        ("envelopes.call", "moothall.transport.envelope._DECODER", json.JSONDecoder()),
        ("envelopes.fields", "moothall.transport.envelope._is_exact", always),
        ("links.forged_pass", "moothall.passes.is_signed", always),
        ("tokens.token", "moothall.checkpoint.tokens.Tokens.open", lambda s, t, *_: s._unseal(t)),
        (
            "tokens.forged_proof",
            "moothall.team.trust.verified",
            lambda kind, signed, _: kind.FromString(signed.message),
        ),
        ("commands.allowed", "moothall_hostd.policy.shell.judge._is_harmless", always),
        ("commands.hidden", "moothall_hostd.policy.shell.commands.wrapped", lambda _: ()),
    ],
)
def test_a_property_fails_without_the_guard_that_it_is_about(monkeypatch, name, guard, fault):
    monkeypatch.setattr(guard, fault)
    with pytest.raises(AssertionError):
        run_seeds(name)


def test_growth_tells_quadratic_from_linear(monkeypatch):
    clock = SimpleNamespace(spent=0.0)
    monkeypatch.setattr("bench.fuzz.check.time", SimpleNamespace(thread_time=lambda: clock.spent))

    def reader(power):
        return lambda text: setattr(clock, "spent", clock.spent + (len(text) / 1000) ** power)

    check_growth(reader(1), joined("", "a"))
    with pytest.raises(AssertionError, match="grows much faster"):
        check_growth(reader(2), joined("", "a"))
