// Reads a Python pickle as data. Where Python would import a name or call it, this records the
// name and the arguments, so nothing in the file is ever run.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace recon::model {

struct Pickle {
  enum class Kind : std::uint8_t {
    kOther,    // None, or a float.
    kInteger,  // Includes booleans.
    kText,
    kSequence,    // A tuple or a list.
    kDict,        // `items` alternates keys and values.
    kName,        // `text` is "module.name".
    kCall,        // `text` is the callable's name, and `items` its arguments.
    kPersistent,  // `items` is the reference to data outside the pickle.
  };
  struct Value {
    Kind kind = Kind::kOther;
    int64_t integer = 0;
    std::string text;
    std::vector<size_t> items;  // Indices into `values`; they may form cycles.
  };

  // Supports the subset of protocols 2 to 5 that torch.save uses for state dicts. An OrderedDict is
  // parsed as kDict.
  static absl::StatusOr<Pickle> Parse(std::string_view bytes);

  std::vector<Value> values;
  size_t root = 0;
};

}  // namespace recon::model
