#pragma once

namespace ulpscope {

// If the port's values are far smaller than the model's, any change that shrinks the model's values removes most of the
// error, whether or not it is the cause. So a fit counts only if its residual is `margin` times smaller than the port's
// own values. The two sizes must be in one measure, such as an RMS or a sum of squares. A port of zeros is exempt.
inline bool only_shrinks(double residual_size, double port_size, double margin) {
  return port_size > 0 && margin * residual_size > port_size;
}

}  // namespace ulpscope
