// Opcodes are named as in Python's pickletools.
#include "server/model/weights/pickle.h"

#include <cstring>
#include <stdexcept>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace recon::model {
namespace {

using Kind = Pickle::Kind;

// Throws std::out_of_range for a malformed pickle.
class Unpickler {
 public:
  explicit Unpickler(std::string_view bytes) : bytes_(bytes) {}

  Pickle Run() && {
    for (uint64_t opcode = ReadUnsigned(1); opcode != '.'; opcode = ReadUnsigned(1))
      Execute(opcode);
    pickle_.root = Pop(1)[0];
    return std::move(pickle_);
  }

 private:
  void Execute(uint64_t opcode) {
    switch (opcode) {
      case 0x80:  // PROTO
        ReadBytes(1);
        break;
      case 0x95:  // FRAME
        ReadBytes(8);
        break;
      case '(':  // MARK
        marks_.push_back(stack_.size());
        break;
      case 'G':
        ReadBytes(8);
        [[fallthrough]];  // BINFLOAT
      case 'N':           // NONE
        Push({});
        break;
      case 0x88:  // NEWTRUE
        PushInteger(1);
        break;
      case 0x89:  // NEWFALSE
        PushInteger(0);
        break;
      case 'K':  // BININT1
        PushInteger(ReadUnsigned(1));
        break;
      case 'M':  // BININT2
        PushInteger(ReadUnsigned(2));
        break;
      case 'J':  // BININT
        PushInteger(static_cast<int32_t>(ReadUnsigned(4)));
        break;
      case 0x8a:  // LONG1
        PushInteger(ReadUnsigned(ReadUnsigned(1)));
        break;
      case 'X':  // BINUNICODE
        PushText(ReadBytes(ReadUnsigned(4)));
        break;
      case 0x8c:  // SHORT_BINUNICODE
        PushText(ReadBytes(ReadUnsigned(1)));
        break;
      case '}':  // EMPTY_DICT
        Push({.kind = Kind::kDict});
        break;
      case ']':  // EMPTY_LIST
      case ')':  // EMPTY_TUPLE
        PushSequence({});
        break;
      case 0x85:  // TUPLE1
      case 0x86:  // TUPLE2
      case 0x87:  // TUPLE3
        PushSequence(Pop(opcode - 0x84));
        break;
      case 't':  // TUPLE
        PushSequence(PopToMark());
        break;
      case 'a':  // APPEND
        Append(Pop(1));
        break;
      case 's':  // SETITEM
        Append(Pop(2));
        break;
      case 'e':  // APPENDS
      case 'u':  // SETITEMS
        Append(PopToMark());
        break;
      case 'q':  // BINPUT
        Memoize(ReadUnsigned(1));
        break;
      case 'r':  // LONG_BINPUT
        Memoize(ReadUnsigned(4));
        break;
      case 0x94:  // MEMOIZE
        Memoize(memo_.size());
        break;
      case 'h':  // BINGET
        stack_.push_back(memo_.at(ReadUnsigned(1)));
        break;
      case 'j':  // LONG_BINGET
        stack_.push_back(memo_.at(ReadUnsigned(4)));
        break;
      case 'b':
        Pop(1);
        break;   // BUILD: a state dict's _metadata.
      case 'Q':  // BINPERSID
        Push({.kind = Kind::kPersistent, .items = GetValue(Pop(1)[0]).items});
        break;
      case 'R':   // REDUCE
      case 0x81:  // NEWOBJ
        PushCall(Pop(2));
        break;
      case 'c': {  // GLOBAL
        const std::string_view module = ReadLine();
        PushName(module, ReadLine());
        break;
      }
      case 0x93: {  // STACK_GLOBAL
        const std::vector<size_t> parts = Pop(2);
        PushName(GetValue(parts[0]).text, GetValue(parts[1]).text);
        break;
      }
      default:
        throw std::out_of_range(absl::StrFormat("unsupported opcode 0x%02x", opcode));
    }
  }

  std::string_view ReadBytes(size_t count) {
    if (count > bytes_.size()) throw std::out_of_range("it ends early");
    const std::string_view consumed = bytes_.substr(0, count);
    bytes_.remove_prefix(count);
    return consumed;
  }

  std::string_view ReadLine() {
    const std::string_view line = ReadBytes(bytes_.find('\n'));
    ReadBytes(1);
    return line;
  }

  uint64_t ReadUnsigned(size_t size) {
    uint64_t value = 0;
    if (size > sizeof(value)) throw std::out_of_range("an integer is too large");
    std::memcpy(&value, ReadBytes(size).data(), size);
    return value;
  }

  Pickle::Value& GetValue(size_t index) { return pickle_.values[index]; }

  void Push(Pickle::Value value) {
    // Calls copy their arguments, so without a limit a small file could exhaust memory.
    constexpr size_t kMaxSize = size_t{1} << 28;
    size_ += sizeof(value) + value.text.size() + value.items.size() * sizeof(size_t);
    if (size_ > kMaxSize) throw std::out_of_range("it is too large for a state dict");
    stack_.push_back(pickle_.values.size());
    pickle_.values.push_back(std::move(value));
  }
  void PushInteger(uint64_t value) {
    Push({.kind = Kind::kInteger, .integer = static_cast<int64_t>(value)});
  }
  void PushText(std::string_view text) { Push({.kind = Kind::kText, .text = std::string(text)}); }
  void PushSequence(std::vector<size_t> items) {
    Push({.kind = Kind::kSequence, .items = std::move(items)});
  }
  void PushName(std::string_view module, std::string_view name) {
    Push({.kind = Kind::kName, .text = absl::StrCat(module, ".", name)});
  }

  void PushCall(const std::vector<size_t>& function_and_arguments) {
    const std::string& function = GetValue(function_and_arguments[0]).text;
    if (function == "collections.OrderedDict") return Push({.kind = Kind::kDict});
    Push({.kind = Kind::kCall,
          .text = function,
          .items = GetValue(function_and_arguments[1]).items});
  }

  std::vector<size_t> Pop(size_t count) {
    if (count > stack_.size()) throw std::out_of_range("its stack runs empty");
    std::vector<size_t> popped(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  std::vector<size_t> PopToMark() {
    const size_t mark = marks_.at(marks_.size() - 1);
    marks_.pop_back();
    return Pop(stack_.size() - mark);
  }

  size_t PeekTop() const { return stack_.at(stack_.size() - 1); }
  void Memoize(uint64_t key) { memo_[key] = PeekTop(); }
  void Append(const std::vector<size_t>& items) {
    std::vector<size_t>& target = GetValue(PeekTop()).items;
    target.insert(target.end(), items.begin(), items.end());
  }

  std::string_view bytes_;
  Pickle pickle_;
  size_t size_ = 0;
  std::vector<size_t> stack_, marks_;
  absl::flat_hash_map<uint64_t, size_t> memo_;
};

}  // namespace

absl::StatusOr<Pickle> Pickle::Parse(std::string_view bytes) {
  try {
    return Unpickler(bytes).Run();
  } catch (const std::out_of_range& error) {
    return absl::InvalidArgumentError(absl::StrCat("bad pickle: ", error.what()));
  }
}

}  // namespace recon::model
