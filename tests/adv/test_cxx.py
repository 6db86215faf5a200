import inspect
from pathlib import Path

import pytest

import toprope
from toprope.cxx import run_program
from toprope.cxx.api import library, library_host
from toprope.cxx.declarations import Overload


def test_a_program_that_calls_each_family(capfd):
    with toprope.session() as session:
        assert run_program([Path(__file__).with_name("calls.asc")], []) == 0
    assert (capfd.readouterr().out, session.findings) == ("done\n", [])


@pytest.mark.parametrize("module", [library, library_host])
def test_every_overload_fits_its_python_function(module):
    for declaration, target in module.header._functions:
        for overload in Overload.parse_all(declaration):
            inspect.signature(target).bind(**{value.name: None for value in overload.values if not value.out})
