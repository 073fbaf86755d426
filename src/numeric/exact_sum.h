#pragma once

// Sums that are rounded to odd: cut toward zero to an f64, whose last bit is then set if anything was lost. Rounding
// such a value to a format of 51 bits or fewer gives what one rounding of the exact sum would (Boldo and Melquiond,
// 2008). Infinities and NaNs follow IEEE 754. No finite sum may overflow f64.

#include <span>

namespace ulpscope {

double add_to_odd(double x, double y);

// Overwrites `terms`. A sum of zero is +0.
double sum_to_odd(std::span<double> terms);

}  // namespace ulpscope
