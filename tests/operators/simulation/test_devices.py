from mmsign.formats.stores.dataset import LABELS
from mmsign.operators.simulation import devices
from mmsign.operators.simulation.signers import Generated


def test_no_two_of_a_signers_training_signatures_share_a_scene_or_a_seed(monkeypatch):
    drawn, simulate = [], devices.simulate
    monkeypatch.setattr(devices, "simulate", lambda *given: drawn.append(given[1:]) or simulate(*given))
    for label in LABELS:
        for number in range(4):
            devices.varied_recording(Generated(1, 0, label, number), "radar")
    profiles, scenes, seeds = zip(*drawn)
    assert (
        len(set(seeds))
        == len({scene.distance_m for scene in scenes})
        == len({scene.noise_db for scene in scenes})
        == 12
    )
    assert len(set(profiles)) > 2 and any(scene.crowd for scene in scenes)
