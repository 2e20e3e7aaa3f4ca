"""A workbench over some captures."""

from pytest_apifuzz.manual.catalog import Catalog
from pytest_apifuzz.manual.sender import ManualSender
from pytest_apifuzz.settings import load_settings
from pytest_apifuzz.workbench.state import WorkbenchState

MARKUP = '"\'></textarea></script><img src=x onerror="document.title=1"><script>document.title=1</script>'


def bench_over(*paths, folder=None, **options):
    settings = load_settings(options)
    return WorkbenchState(Catalog(settings, None, paths), ManualSender(settings, folder=folder))
