// From a JSON Schema to the texts of the values that it allows. The unit of work is all the schemas that apply to one
// value: choices are made one at a time, and what is left are plain keywords, which combine.
#pragma once

#include <functional>

#include "text/grammar/regex.h"
#include "text/grammar/schema/alternatives.h"
#include "text/grammar/schema/scalars.h"

namespace ingot::grammar {

class Compiler {
 public:
  explicit Compiler(const Json& root) : root_(&root), document_(root), alternatives_(document_), scalars_(document_) {}

  FormPointer compile();

 private:
  struct Entry {
    FormPointer form;  // null while it is being made
    std::shared_ptr<Form> reference;
  };

  struct Member {
    FormPointer form;
    bool required = false;
  };

  const Json* keyword(Schema schema, std::string_view name) const { return document_.keyword(schema, name); }

  void charge(int work);
  FormPointer value(const Schemas& given);
  FormPointer choose(const Schemas& schemas, size_t index, size_t next);
  FormPointer plain(const Schemas& schemas);
  FormPointer literal(const Json& json) const;
  static FormPointer quoted(const FormPointer& characters);
  FormPointer member(const FormPointer& name, const FormPointer& content) const;
  FormPointer enclosed(std::string_view brackets, const FormPointer& content, bool may_be_empty) const;

  // In arrays.cpp.
  FormPointer array(const Schemas& schemas);
  FormPointer distinct_items(const std::vector<const Json*>& values, const FormPointer& item, int least, int most);

  // In objects.cpp.
  FormPointer object(const Schemas& schemas);
  Schemas property_schemas(const Schemas& schemas, const std::string* name,
                           const std::function<bool(const FormPointer&)>& fits);
  FormPointer other_member(const Schemas& schemas, const std::vector<FormPointer>& named, const FormPointer& name_rule);
  FormPointer arranged(const Schemas& schemas, const std::vector<Member>& members, const FormPointer& other);

  Schema root_;
  SchemaDocument document_;
  Alternatives alternatives_;
  Scalars scalars_;
  // Enough for compact and for indented JSON, and too little to stall in.
  FormPointer space_ = regex_form(R"(( |\n[ \t]{0,40})?)");
  FormPointer comma_ = sequence({text(","), space_}), colon_ = regex_form(": ?");
  std::map<Schemas, Entry> values_;
  std::vector<FormPointer> targets_;
  int work_ = 0, depth_ = 0;
};

}  // namespace ingot::grammar
