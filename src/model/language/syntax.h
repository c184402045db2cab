// A parsed model document. docs/model-documents.md describes the language.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ingot::language {

struct Syntax {
  // Each comment lists the children.
  enum class Kind {
    kNumber,
    kString,
    kKeyword,  // true, false or none
    kName,
    kList,           // items
    kDictionary,     // keys and values in turn
    kComprehension,  // item, then kFor and kIf clauses without their blocks
    kMember,         // object; `text` is the member
    kIndex,          // object, index
    kCall,           // function, arguments
    kNamed,          // an argument or a parameter called `text`: its value or default, if it has one
    kUnary,          // operand; `text` is the operator
    kBinary,         // left, right; likewise
    kChoice,         // value, condition, other value

    kBlock,     // statements
    kAssign,    // a name or a list of names, value
    kIf,        // condition, block, and perhaps the block or kIf that follows `else`
    kFor,       // a name or a list of names, list, block
    kFunction,  // parameters, block; `text` is the name
    kReturn,    // value
    kUse,       // `text` is the document
  };

  Kind kind = Kind::kBlock;
  int line = 0;
  std::string text;
  double number = 0;
  std::vector<Syntax> children;
  int depth = 0;
};

struct Document {
  // `match gguf "qwen3"`: the field of a checkpoint that names its family, and one value of it.
  struct Match {
    std::string field;
    std::string value;
  };

  std::string file;
  std::vector<Match> matches;
  Syntax body;
};

constexpr size_t kMaxDocumentBytes = 1 << 20;
constexpr int kMaxSyntaxDepth = 100;

Document parse_document(std::string_view text, std::string_view file);

}  // namespace ingot::language
