"""What is measured while a video is decoded, and cached beside its features.

To add an output, write a module like `motion.py`, and list its `Output` here.
"""

from surg.extract.outputs import motion
from surg.extract.outputs.output import Output

OUTPUTS: list[Output] = [
    motion.OUTPUT,
]
