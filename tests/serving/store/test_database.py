import threading
from contextlib import ExitStack

from support import refused

from mmsign.serving.store import database
from mmsign.serving.store.store import Store


def test_a_writer_waits_for_another_process_and_gives_up_in_the_end(home, monkeypatch):
    ours, theirs = Store().database, Store().database
    with ExitStack() as held:
        held.enter_context(theirs.writing())
        with monkeypatch.context() as patch, refused("unavailable", "locked"):
            patch.setattr(database, "LOCK_WAIT_S", 0.05)
            with ours.writing():
                pass
        (release := threading.Timer(0.05, held.close)).start()
        with ours.writing() as connection:
            assert connection.exec_driver_sql("PRAGMA busy_timeout").scalar() == database.LOCK_WAIT_S * 1000
        release.join()
