"""A forked child can call gpureg, whatever the parent's other threads were doing."""

import pytest

from tests.support.subprocesses import requires_linux, run_script

pytestmark = requires_linux


def test_fork_after_a_call_and_during_compilation(tmp_path):
    script = """
        def call_in_child():
            if not (child := os.fork()):
                assert_slope_works()
                gpureg.mean(np.ones(9), 3)
                os._exit(0)
            print(os.waitpid(child, 0)[1])

        assert_slope_works()
        call_in_child()
        threading.Thread(target=gpureg.slope, args=(np.ones(9, "f4"), 3)).start()
        threading.Event().wait(0.3)
        call_in_child()
    """
    assert run_script(script, GPUREG_CACHE_DIR=str(tmp_path)).split() == ["0", "0"]


@pytest.mark.parametrize(
    ("module", "expression"),
    [
        ("numba", "gpureg.slope(y, 4)[0]"),
        ("pandas", "gpureg.regress(y, 4, engine='array').to_frame().slope[0]"),
    ],
)
def test_fork_while_another_thread_imports_for_its_first_call(module, expression):
    script = f"""
        import signal
        is_importing = threading.Event()

        class ImportObserver:
            def find_spec(self, name, *_):
                if name.startswith("{module}.") and not is_importing.is_set():
                    is_importing.set()

        def compute_slope():
            y = [1.0, 3, 4, 8]
            return round({expression}, 9)

        sys.meta_path.insert(0, ImportObserver())
        threading.Thread(target=compute_slope).start()
        assert is_importing.wait(60)
        if not (child := os.fork()):
            signal.alarm(90)
            print(compute_slope(), flush=True)
            os._exit(0)
        print(os.waitpid(child, 0)[1])
    """
    assert run_script(script).split() == ["2.2", "0"]
