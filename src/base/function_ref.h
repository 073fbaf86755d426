#pragma once

#include <type_traits>
#include <utility>

namespace ulpscope {

template <typename Signature>
class FunctionRef;

// A callback that borrows its callable, for parameters only. Unlike std::function it never allocates.
template <typename Result, typename... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <typename Callable>
    requires(!std::is_same_v<Callable, FunctionRef> && std::is_invocable_r_v<Result, const Callable&, Args...>)
  FunctionRef(const Callable& callable)
      : callable_(static_cast<const void*>(&callable)), invoke_([](const void* target, Args&&... arguments) -> Result {
          return (*static_cast<const Callable*>(target))(std::forward<Args>(arguments)...);
        }) {}

  // NOLINTNEXTLINE(performance-unnecessary-value-param): they are moved on, which the check does not see.
  Result operator()(Args... arguments) const { return invoke_(callable_, std::forward<Args>(arguments)...); }

 private:
  const void* callable_;
  Result (*invoke_)(const void*, Args&&...);
};

}  // namespace ulpscope
