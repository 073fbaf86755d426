#include <cmath>

#include "numeric/gemm.h"

namespace ulpscope {

void gemm_plain(const Matrix& a, const Matrix& b, const Product& c) {
  std::visit(
      [&]<typename T>(T* results) {
        for (int64_t i = 0; i < a.rows; ++i) {
          for (int64_t j = 0; j < b.columns; ++j) {
            T& sum = results[i * c.row_stride + j];
            if (!c.accumulate) sum = 0;
            for (int64_t k = 0; k < a.columns; ++k) {
              sum = std::fma(static_cast<T>(a.at(i, k)), static_cast<T>(b.at(k, j)), sum);
            }
          }
        }
      },
      c.data);
}

}  // namespace ulpscope
