"""A Fit or a JointFit as a folder of files, and back."""

from finelocus.saving.folders import load, save
from finelocus.saving.joint import LoadedJoint, check_joint_destination, save_joint
from finelocus.saving.read import from_bytes
from finelocus.saving.write import check_destination, result_tables, to_bytes

__all__ = [
    "LoadedJoint",
    "check_destination",
    "check_joint_destination",
    "from_bytes",
    "load",
    "result_tables",
    "save",
    "save_joint",
    "to_bytes",
]
