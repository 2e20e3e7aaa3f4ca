"""Running the guided search on apps whose code lies in this folder."""

from pathlib import Path

from tests import harness

SOURCE = [Path(__file__).parent]


def guide(service, *, phases="reach,guided", **options):
    return harness.fuzz(service.document, getattr(service, "app", service), source=SOURCE, phases=phases, **options)


def replays(finding, service):
    return harness.replays(finding, getattr(service, "app", service), source=SOURCE)
