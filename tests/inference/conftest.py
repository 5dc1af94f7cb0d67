import sys
from pathlib import Path

# The coverage designs stand beside these tests, and the benchmark shares them.
sys.path.insert(0, str(Path(__file__).parent))
