#pragma once

namespace ulpscope {

// The x that Fisher's F with these degrees of freedom exceeds with probability `tail`. The degrees need not be whole.
double f_upper_point(double tail, double numerator_degrees, double denominator_degrees);

// The x that |t| exceeds with probability `tail`, for Student's t.
double t_two_sided_point(double tail, double degrees);

}  // namespace ulpscope
