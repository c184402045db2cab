// Element-wise arithmetic and row reductions, as data. Activations, gates and residual adds are all expressions, and
// fusing one means splicing it into the op that makes its operand.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ingot {

// An expression gives one f32 for each column of a row. An operand may be narrower than the row, by a whole factor:
// an input is then spread (a gate for each head), and a vector is repeated (a gain that all heads share).
struct Term {
  enum class Op : uint8_t {
    // Leaves.
    kConstant,
    kInput,   // the node's inputs[index]
    kResult,  // in an epilogue, the op's own result number `index`
    kVector,  // the graph's weights[index]
    // Of a.
    kNegate,
    kAbs,
    kExp,
    kLog,
    kSqrt,
    kTanh,
    kErf,
    kSigmoid,
    kSoftplus,
    // Of a, over the whole row. Never in an epilogue.
    kRowSum,
    kRowMax,
    // Of a and b.
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kPower,
    kMax,
    kMin,
    // b where a > 0, and otherwise c.
    kWhere,
  };

  Op op = Op::kConstant;
  int a = -1, b = -1, c = -1;  // earlier terms
  int index = -1;
  float constant = 0;

  bool operator==(const Term&) const = default;
};

struct Expression {
  std::vector<Term> terms;  // the last is the result

  // Returns the term's index. A term that is already there is not added again.
  int add(const Term& term);
  // Adds another's terms, with the term that `read_input` gives in place of each input, and returns the last.
  int append(const Expression& other, const std::function<int(int index)>& read_input);
  bool reduces() const;
  bool operator==(const Expression&) const = default;
};

struct TermInfo {
  Term::Op op;
  std::string_view name;  // in model documents
  int operands;
};

std::span<const TermInfo> term_infos();
const TermInfo& term_info(Term::Op op);

// The definition of each element-wise op.
float evaluate(Term::Op op, float a, float b = 0, float c = 0);

// "input1 + result0", for people.
std::string describe(const Expression& expression);

}  // namespace ingot
