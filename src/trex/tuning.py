"""Every statistical constant of the default fit.

benchmarks/constants.py removes each but the last group in turn, and docs/accuracy.md says
what that costs.
"""

# The candidates

# The finest and the widest kernel, as multiples of Silverman's bandwidth. The finest takes its
# scale from the narrowest quarter of the residuals.
FINEST_KERNEL, WIDEST_KERNEL = 1 / 1.5, 4.0
# Ramps end at tails that hold from this share of the rows down to this many rows.
WIDEST_TAIL, FEWEST_TAIL_ROWS = 0.3, 7
# So many of the rows on a ramp are there only because they fix its ends.
END_ROWS = 1.5

# The mix

# Each slope is lowered by so many of its standard errors.
SLOPE_ERRORS = 1.0
# The mix keeps this share of a wide ramp, so that its loss is nowhere flat across the bulk.
ANCHOR_SHARE = 0.01

# The target

# A score's centre may lie so many of the target's standard errors from it.
SLACK = 2.0
# Each of the centred ramps holds one of these shares of the rows that the widest holds.
RAMP_SHARES = (0.5, 0.75, 0.9, 1.0)
# Odd ramps that hold these shares of the rows must agree on a centre, to this χ²(3).
SYMMETRY_SHARES, SYMMETRY_LIMIT = (0.25, 0.6, 0.9, 0.99), 10.0
# That limit rises by this multiple of the log of what symmetry gains over a median.
SYMMETRY_STAKE = 2.0
# That test trusts no contrast of the ramps to less than this share of their variance.
SYMMETRY_RIDGE = 0.003
# Ties hide the median once a central value is shared by this share of the rows, on average.
LUMPY = 0.075
# A quantile's distribution-free interval reaches at most so many of its standard errors.
MOST_REACH = 3.5
# An outer quantile needs so many rows beyond it, and one more for each coefficient.
SPARE_ROWS = 6

# The spread

# A residual's size counts up to so many spreads.
LARGEST_SIZE = 2.5
# No residual counts as smaller than this share of a typical one, which bounds the weights.
LEAST_SIZE = 0.02
# The regressors are held within so many standard deviations of their means.
CLIP = 3.0
# A dummy needs so many rows for a spread of its own. Fewer would only weight their own luck.
SPREAD_ROWS = 20
# The spread is constant until its χ² test passes its mean by so many standard deviations.
SPREAD_MARGIN = 1.0
# A standard deviation of log σ below this changes too little to be worth its time.
LEAST_SPREAD = 0.02
# The chance of finding a U shape where there is none.
FALSE_BENDS = 0.03

# Few rows

# A coefficient needs about so many rows at which ψ bends. A pure shift lets them count for more.
BENDING_ROWS, BENDING_ROWS_OF_SHIFT = 20, 10
# The smooth score that it gets otherwise is linear over this share of the rows.
SMOOTH_SHARE = 0.8
# A row's ψ′ is drawn towards the mean by this multiple of its leverage.
POOLING = 3.0
# A row of more leverage than this is all but fitted exactly, and teaches the score nothing.
MOST_LEVERAGE = 0.9
# A learned score's variance is divided by 1 − leverage, but by no less than this.
LEAST_KEPT = 0.9
# The most mass that one row may have in the distribution of the residuals.
MOST_MASS = 0.02
# A coefficient gets its own degrees of freedom once it rests on less than this share of the rows.
FEW_ROWS = 0.2

# Work that is skipped. These only save time.

# The rounds stop once the fit is within so many standard errors of the pilot, and its fitted
# values are within this share of the errors' scale √V of the pilot's.
SETTLED_ERRORS, SETTLED_MOVE = 3.0, 0.1
# With ample rows, a pilot takes one last Newton step once that is within this share of √V.
ROUGH_MOVE = 0.055
# σ's equations are left out if they move no standard error of a sample by more than this share.
IDLE_SPREAD = 0.015
