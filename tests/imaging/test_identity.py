from dataclasses import replace

import numpy as np

from imaging.scans import ORDERS, make_volume
from segbanana.imaging.identity import is_same_scan, scan_id
from segbanana.imaging.volume import Volume


def test_the_id_is_the_one_that_caches_and_trajectories_have_stored():
    assert scan_id(np.arange(70 * 41 * 9).reshape(70, 41, 9)) == "f876a60009d6a63b8b3bfc76c4b85563"


def test_a_scan_is_the_same_in_any_axis_order_and_voxel_type():
    scan = make_volume()
    for order in ORDERS:
        assert is_same_scan(scan, Volume(order.apply(scan.voxels).astype(np.float32), order.apply_to_grid(scan.grid)))


def test_a_mirrored_copy_is_another_scan():
    scan = make_volume()
    mirrored = replace(scan, voxels=scan.voxels[::-1])
    assert scan_id(mirrored.voxels) == scan_id(scan.voxels)
    assert not is_same_scan(scan, mirrored)
