#include "common/image/kernel_text.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <ranges>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "common/limits.h"
#include "common/status.h"

namespace recon {
namespace {

using absl::InvalidArgumentError;
using absl::StrFormat;

// Titles and labels may add this many rows or columns.
constexpr int64_t kMaxLabelCount = 16;

struct Cell {
  explicit Cell(std::string_view field)
      : text(absl::StripAsciiWhitespace(absl::StrReplaceAll(field, {{"\"", ""}}))) {
    double number = 0;
    if (absl::SimpleAtod(absl::StrReplaceAll(text, {{",", "."}}), &number)) value = number;
  }

  // A spreadsheet error, such as #REF!, or a missing-value marker counts as a weight, not a label.
  bool IsLabel() const {
    return !value && !(text.starts_with('#') && text.size() > 1 && text[1] != ' ') &&
           text != "NA" && text != "N/A";
  }

  std::string text;
  std::optional<double> value;
};

using Cells = std::vector<Cell>;

struct Row {
  int64_t line_number;
  char separator;
  Cells cells;
  int64_t blank_count = 0;  // The empty cells that were removed from its ends.
};

using Table = std::vector<Row>;

absl::Status MakeSizeError() {
  return InvalidArgumentError(StrFormat("passes the limit of %d rows and columns", kMaxKernelSide));
}

// Splits `line` at each `separator` outside quotes.
std::vector<std::string_view> SplitFields(std::string_view line, char separator) {
  std::vector<std::string_view> fields;
  bool is_quoted = false;
  size_t start = 0;
  for (size_t i = 0; i <= line.size(); ++i) {
    if (i < line.size() && line[i] == '"') is_quoted = !is_quoted;
    if (i < line.size() && (is_quoted || line[i] != separator)) continue;
    fields.push_back(line.substr(start, i - start));
    start = i + 1;
  }
  return fields;
}

Row ParseRow(int64_t line_number, std::string_view line) {
  for (const char separator : {';', '\t', ','}) {
    const std::vector<std::string_view> fields = SplitFields(line, separator);
    if (fields.size() > 1) return {line_number, separator, {fields.begin(), fields.end()}};
  }
  std::vector<std::string_view> fields = SplitFields(line, ' ');
  std::erase(fields, "");
  return {line_number, ' ', {fields.begin(), fields.end()}};
}

absl::StatusOr<Table> ParseTable(std::string_view text) {
  constexpr size_t kMaxLineSize = 64 * (kMaxKernelSide + kMaxLabelCount);
  const std::string unix_text = absl::StrReplaceAll(
      absl::StripPrefix(text, "\xEF\xBB\xBF"), {{"\r\n", "\n"}, {"\r", "\n"}, {"\u00A0", " "}});
  Table table;
  int64_t line_number = 0;
  for (const std::string_view line : absl::StrSplit(unix_text, '\n')) {
    ++line_number;
    if (line.empty() || line == "#" || line.starts_with("# ") || line.starts_with("```")) continue;
    if (line.size() > kMaxLineSize) return MakeSizeError();
    Row row = ParseRow(line_number, line);
    for (; !row.cells.empty() && row.cells.back().text.empty(); row.cells.pop_back())
      ++row.blank_count;
    if (row.cells.empty()) continue;
    table.push_back(std::move(row));
    if (std::max(std::ssize(table), std::ssize(table.back().cells)) >
        kMaxKernelSide + kMaxLabelCount) {
      return MakeSizeError();
    }
  }
  return table;
}

bool HasNumber(const Row& row) {
  return std::ranges::any_of(row.cells, [](const Cell& cell) { return !cell.IsLabel(); });
}

// A title, such as "PSF 7 x 7" or "sigma,1.5", starts with text and is split unlike the last row.
void RemoveTextRows(Table& table) {
  const auto is_title = [&](const Row& row) {
    const Row& last = table.back();
    const bool starts_with_text = row.cells[0].IsLabel() && !row.cells[0].text.empty();
    const bool has_other_width = last.cells[0].value && row.cells.size() != last.cells.size();
    return !HasNumber(row) ||
           (starts_with_text && (row.separator != last.separator || has_other_width));
  };
  if (std::ranges::none_of(table, HasNumber)) return;
  table.erase(table.begin(), std::ranges::find_if_not(table, is_title));
}

Cells GetFirstColumn(std::span<const Row> rows) {
  Cells column;
  for (const Row& row : rows) column.push_back(row.cells[0]);
  return column;
}

void RemoveFirstColumn(Table& table) {
  for (Row& row : table) {
    if (row.cells[0].text.empty()) ++row.blank_count;
    row.cells.erase(row.cells.begin());
  }
}

// Returns the step of the arithmetic progression in `cells`, or 0 if they do not form one.
double FindStep(std::span<const Cell> cells) {
  const auto get_value = [&](size_t i) { return cells[i].value.value_or(NAN); };
  if (cells.size() < 2) return 0;
  const double step = get_value(1) - get_value(0);
  for (size_t i = 1; i < cells.size(); ++i) {
    if (!(std::abs(get_value(i) - get_value(i - 1) - step) <= 1e-4 * std::abs(step))) return 0;
  }
  return step;
}

enum class Role : std::uint8_t { kWeights, kLabels, kAmbiguous };

// Classifies `line`, the first row or column, by its values. `body` is the rest of the table.
Role ClassifyLine(std::span<const Cell> line, std::span<const Cell> body) {
  const double step = FindStep(line);
  if (step == 0 || body.empty()) return Role::kWeights;
  const auto has_fraction = [](const Cell& cell) {
    return std::fmod(cell.value.value_or(0), 1) != 0;
  };
  const auto has_point = [](const Cell& cell) {
    return cell.text.find_first_of(".,") != std::string::npos;
  };
  const auto is_negative = [](const Cell& cell) { return cell.value.value_or(0) < 0; };
  const bool is_decimal = std::ranges::any_of(line, has_point);
  if (line.size() == 2) return step == 1 && !is_decimal ? Role::kAmbiguous : Role::kWeights;
  // Labels are offsets from the centre, or integer indices in a table of fractional weights.
  if (std::ranges::any_of(line, is_negative) ||
      (std::ranges::none_of(line, has_fraction) && std::ranges::any_of(body, has_fraction)) ||
      (!is_decimal && std::ranges::all_of(body, has_point))) {
    return Role::kLabels;
  }
  return is_decimal ? Role::kWeights : Role::kAmbiguous;
}

absl::Status MakeAmbiguityError(const Table& table, std::string_view line_name) {
  return InvalidArgumentError(StrFormat(
      "line %d: the first %s counts up evenly, so it could hold labels or weights; remove the "
      "labels, or write these weights with a decimal point",
      table[0].line_number, line_name));
}

// Removes numeric labels from a rectangular table. Kernels are usually square, which resolves most
// of what the values leave ambiguous.
absl::Status RemoveNumericLabels(Table& table) {
  const int64_t height = std::ssize(table);
  const int64_t width = std::ssize(table[0].cells);
  Cells body;
  for (const Row& row : table | std::views::drop(1))
    body.append_range(row.cells | std::views::drop(1));
  const std::span<const Cell> first_row = table[0].cells;
  const Cells first_column = GetFirstColumn(table);
  std::array roles = {ClassifyLine(first_row, body), ClassifyLine(first_column, body)};
  // With both kinds of label, the corner may hold any number.
  const std::array inner_roles = {ClassifyLine(first_row.subspan(1), body),
                                  ClassifyLine(std::span(first_column).subspan(1), body)};
  if (inner_roles == std::array{Role::kLabels, Role::kLabels}) {
    roles = inner_roles;
  } else if (inner_roles == std::array{Role::kAmbiguous, Role::kAmbiguous} &&
             std::min(height, width) > 3 &&
             FindStep(first_row.subspan(1)) == FindStep(std::span(first_column).subspan(1))) {
    return MakeAmbiguityError(table, "row");
  }

  const std::array excess = {height - width, width - height};
  for (const size_t axis : {0, 1}) {
    if (roles[axis] != Role::kAmbiguous) continue;
    if (excess[axis] == 1) {
      roles[axis] = Role::kLabels;
    } else if (excess[axis] == 0 || roles[1 - axis] == Role::kLabels) {
      roles[axis] = Role::kWeights;
    }
  }
  for (const size_t axis : {0, 1}) {
    if (roles[axis] != Role::kAmbiguous || roles[1 - axis] == Role::kLabels) continue;
    return MakeAmbiguityError(table, axis == 0 ? "row" : "column");
  }
  if (roles[0] == Role::kLabels) table.erase(table.begin());
  if (roles[1] == Role::kLabels) RemoveFirstColumn(table);
  return absl::OkStatus();
}

// Removes the labels that text, an empty corner or a short first row identifies.
absl::Status RemoveMarkedLabels(Table& table) {
  while (std::ranges::all_of(
      table, [](const Row& row) { return row.cells.size() > 1 && row.cells[0].IsLabel(); })) {
    const std::string last_label = absl::AsciiStrToLower(table.back().cells[0].text);
    if (last_label.contains("total") || last_label == "sum" || last_label == "all") {
      return InvalidArgumentError(StrFormat(
          "line %d: holds totals, which are not weights; remove it", table.back().line_number));
    }
    RemoveFirstColumn(table);
  }
  if (table.size() < 2) return absl::OkStatus();
  const std::span<const Cell> header = table[0].cells;
  const bool has_corner = header[0].IsLabel() && header.size() == table[1].cells.size();
  const bool lacks_corner = header.size() + 1 == table[1].cells.size();
  const auto is_index = [](std::span<const Cell> cells) {
    // Any two numbers are evenly spaced, so a short index must count up from 0 or 1.
    const bool starts_index = !cells.empty() && (cells[0].text == "0" || cells[0].text == "1");
    return (cells.size() > 2 ? FindStep(cells) != 0
                             : starts_index && (cells.size() == 1 || FindStep(cells) == 1)) ||
           std::ranges::all_of(cells, &Cell::IsLabel);
  };
  // Each time that a data frame is saved and loaded, it gains an index column with a text label.
  const size_t index_count =
      has_corner ? std::ranges::find_if_not(header, &Cell::IsLabel) - header.begin() : 1;
  if ((has_corner || lacks_corner) && is_index(header.subspan(has_corner ? index_count : 0)) &&
      is_index(GetFirstColumn(std::span(table).subspan(1)))) {
    table.erase(table.begin());
    const auto has_weights = [](const Row& row) { return row.cells.size() > 1; };
    for (size_t i = 0; i < index_count && std::ranges::all_of(table, has_weights); ++i)
      RemoveFirstColumn(table);
  }
  return absl::OkStatus();
}

absl::Status CheckRow(const Row& row, size_t width) {
  for (const Cell& cell : row.cells) {
    if (cell.value && std::isfinite(static_cast<float>(*cell.value))) continue;
    return InvalidArgumentError(
        StrFormat("has \"%s\"; a kernel is a table of finite numbers in plain text, or an image",
                  absl::CHexEscape(cell.text.substr(0, 20))));
  }
  if (row.cells.size() == width && width > 0) return absl::OkStatus();
  return InvalidArgumentError(
      StrFormat("has %d numbers, but the first row has %d", row.cells.size(), width));
}

}  // namespace

absl::StatusOr<Pixels> ParseKernelText(std::string_view text) {
  ASSIGN_OR_RETURN(Table table, ParseTable(text));
  if (table.empty()) return InvalidArgumentError("has no numbers");
  RemoveTextRows(table);
  RETURN_IF_ERROR(RemoveMarkedLabels(table));
  for (const Row& row : table) {
    RETURN_IF_ERROR(AddErrorContext(absl::StrCat("line ", row.line_number),
                                    CheckRow(row, table[0].cells.size())));
  }
  RETURN_IF_ERROR(RemoveNumericLabels(table));

  Pixels kernel{.height = std::ssize(table), .width = std::ssize(table[0].cells), .channels = 1};
  if (std::max(kernel.height, kernel.width) > kMaxKernelSide) return MakeSizeError();
  if (kernel.height == kernel.width + 1 && table.back().blank_count == 1) {
    return InvalidArgumentError(
        StrFormat("has %d rows, but %d columns and an empty one; fill that column or remove it",
                  kernel.height, kernel.width));
  }
  for (const Row& row : table) {
    for (const Cell& cell : row.cells) {
      kernel.values.push_back(static_cast<float>(cell.value.value_or(0)));
    }
  }
  return kernel;
}

}  // namespace recon
