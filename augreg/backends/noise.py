"""The constants of per-pixel noise, which every back end must share to give the same values.

A value's index and its sample's two keys are hashed to 32 bits. One bit is a sign, and the other 31 are a
tail probability p, which a polynomial in √(−log₂ p) turns into a Gaussian quantile.
"""

# Odd multipliers as signed 32-bit numbers. The last two are those of Chris Wellons's "lowbias32" hash.
SPREAD, MULTIPLY_1, MULTIPLY_2 = -0x61C88647, 0x7FEB352D, -0x7B935975

# Minimax fits, highest power first. Together they are within 0.001 of the true quantile, out to 6.3σ.
LOG2_MANTISSA = (-0.0816176385, 0.645153701, -2.12070131, 4.07011747, -2.51286459)
QUANTILE = (-0.000229935293, 0.00535307592, -0.0515931621, 0.267789334, -0.820843101, 2.74432087, -2.14435077)
