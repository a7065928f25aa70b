"""What both fused engines share to run a model with many regressors as bytecode.

`programs.py` compiles an accumulator's operations, `schedule.py` lists the calls that compute a
block of windows, and `launches.py` splits a job into such blocks.
"""
