#include "common/image/metadata/xmp.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <pugixml.hpp>
#include <sstream>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace recon {
namespace {

constexpr size_t kMaxPacketSize = 16 << 20;
constexpr int kMaxDepth = 16;
// Sufficient for a realistic packet. It bounds the run time of LimitXmpSize.
constexpr int kMaxPropertyCount = 1000;

struct Schema {
  std::string_view prefix;
  std::string_view uri;
  // Space-delimited names. If `allowed` is empty, all names except `denied` are allowed.
  std::string_view allowed;
  std::string_view denied;
};

// Thumbnails (xmpGImg), embedded originals and depth maps (GImage, GDepth), face regions and raw
// development settings are in other schemas.
constexpr auto kSchemas = std::to_array<Schema>({
    {"rdf", "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
     " Alt Bag Description Seq li parseType resource value "},
    {"dc", "http://purl.org/dc/elements/1.1/", "", " format "},
    {"xmp", "http://ns.adobe.com/xap/1.0/",
     " CreateDate CreatorTool Identifier Label MetadataDate ModifyDate Nickname Rating "},
    {"xmpRights", "http://ns.adobe.com/xap/1.0/rights/"},
    {"photoshop", "http://ns.adobe.com/photoshop/1.0/",
     " AuthorsPosition CaptionWriter Category City Country Credit DateCreated Headline "
     "Instructions Source State SupplementalCategories TransmissionReference Urgency "},
    {"Iptc4xmpCore", "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/"},
    {"Iptc4xmpExt", "http://iptc.org/std/Iptc4xmpExt/2008-02-29/", "", " ImageRegion "},
    {"plus", "http://ns.useplus.org/ldf/xmp/1.0/"},
    {"cc", "http://creativecommons.org/ns#"},
    {"tiff", "http://ns.adobe.com/tiff/1.0/",
     " Artist Copyright DateTime ImageDescription Make Model Software "},
    {"exif", "http://ns.adobe.com/exif/1.0/", "",
     " MakerNote PixelXDimension PixelYDimension FocalPlaneXResolution FocalPlaneYResolution "
     "SubjectArea SubjectLocation NativeDigest "},
    {"exifEX", "http://cipa.jp/exif/1.0/"},
    {"aux", "http://ns.adobe.com/exif/1.0/aux/"},
    {"lr", "http://ns.adobe.com/lightroom/1.0/"},
    {"digiKam", "http://www.digikam.org/ns/1.0/", " ColorLabel PickLabel TagsList "},
    {"GPano", "http://ns.google.com/photos/1.0/panorama/"},
});

std::string Serialize(pugi::xml_node node) {
  std::ostringstream text;
  node.print(text, "", pugi::format_raw);
  return std::move(text).str();
}

// Copies the allowed parts of a packet into a new document, under the schemas' usual prefixes.
class XmpFilter {
 public:
  XmpFilter() {
    pugi::xml_node root = output_.append_child("x:xmpmeta");
    root.append_attribute("xmlns:x") = "adobe:ns:meta/";
    rdf_ = root.append_child("rdf:RDF");
    description_ = rdf_.append_child("rdf:Description");
    description_.append_attribute("rdf:about") = "";
    DeclareSchema(kSchemas[0]);
  }

  // Finds the top-level descriptions below `node`.
  void CopyDescriptions(pugi::xml_node node, int depth = 0) {
    ReadDeclarations(node);
    if (ResolveName(node.name()) == "rdf:Description") {
      for (const pugi::xml_attribute attribute : node.attributes()) {
        AddProperty(attribute.name(), attribute.value(), {});
      }
      for (const pugi::xml_node child : node.children()) {
        ReadDeclarations(child);
        AddProperty(child.name(), child.child_value(), child);
      }
    } else if (depth < kMaxDepth) {
      for (const pugi::xml_node child : node.children()) CopyDescriptions(child, depth + 1);
    }
  }

  int orientation() const { return orientation_; }

  std::string FormatPacket() const {
    if (description_.first_child().empty()) return "";
    return absl::StrCat("<?xpacket begin=\"\xEF\xBB\xBF\" id=\"W5M0MpCehiHzreSzNTczkc9d\"?>",
                        Serialize(output_.first_child()), "<?xpacket end=\"w\"?>");
  }

 private:
  void ReadDeclarations(pugi::xml_node node) {
    for (const pugi::xml_attribute attribute : node.attributes()) {
      const std::string_view name = attribute.name();
      if (name != "xmlns" && !name.starts_with("xmlns:")) continue;
      const auto* schema = std::ranges::find(kSchemas, attribute.value(), &Schema::uri);
      const std::string prefix(name == "xmlns" ? "" : name.substr(6));
      schemas_[prefix] = schema == kSchemas.end() ? nullptr : schema;
    }
  }

  // Returns the schema, or null for one that is not allowed, and the local name.
  std::pair<const Schema*, std::string_view> SplitName(std::string_view name) const {
    const size_t colon = name.find(':');
    const auto schema = schemas_.find(colon == std::string_view::npos ? "" : name.substr(0, colon));
    return {schema == schemas_.end() ? nullptr : schema->second, name.substr(colon + 1)};
  }

  std::string ResolveName(std::string_view name) const {
    const auto [schema, local_name] = SplitName(name);
    return schema == nullptr ? "" : absl::StrCat(schema->prefix, ":", local_name);
  }

  // Returns the name to write, or an empty string if `name` is not allowed.
  std::string FilterName(std::string_view name) {
    if (name == "xml:lang") return std::string(name);
    const auto [schema, local_name] = SplitName(name);
    const std::string word = absl::StrCat(" ", local_name, " ");
    if (schema == nullptr || name.starts_with("xmlns") || absl::StrContains(schema->denied, word) ||
        !(schema->allowed.empty() || absl::StrContains(schema->allowed, word))) {
      return "";
    }
    DeclareSchema(*schema);
    return ResolveName(name);
  }

  void DeclareSchema(const Schema& schema) {
    const std::string name = absl::StrCat("xmlns:", schema.prefix);
    if (rdf_.attribute(name).empty()) rdf_.append_attribute(name) = schema.uri;
  }

  // `element` is null for a property that is written as an attribute.
  void AddProperty(std::string_view name, const char* value, pugi::xml_node element) {
    if (ResolveName(name) == "tiff:Orientation" && !absl::SimpleAtoi(value, &orientation_)) {
      orientation_ = 0;
    }
    const std::string output_name = FilterName(name);
    if (output_name.empty() || name == "xml:lang" || ++property_count_ > kMaxPropertyCount) return;
    pugi::xml_node property = description_.append_child(output_name);
    if (element.empty()) property.text() = value;
    CopyContent(element, property, 0);
  }

  void CopyContent(pugi::xml_node source, pugi::xml_node target, int depth) {
    for (const pugi::xml_attribute attribute : source.attributes()) {
      const std::string name = FilterName(attribute.name());
      if (!name.empty()) target.append_attribute(name) = attribute.value();
    }
    for (const pugi::xml_node child : source.children()) {
      if (child.type() != pugi::node_element) {
        target.append_child(pugi::node_pcdata).set_value(child.value());
        continue;
      }
      ReadDeclarations(child);
      const std::string name = depth < kMaxDepth ? FilterName(child.name()) : "";
      if (!name.empty()) CopyContent(child, target.append_child(name), depth + 1);
    }
  }

  std::map<std::string, const Schema*, std::less<>> schemas_;  // By the input's prefix.
  pugi::xml_document output_;
  pugi::xml_node rdf_;
  pugi::xml_node description_;
  int property_count_ = 0;
  int orientation_ = 0;
};

}  // namespace

void ReadXmp(std::string_view packet, Metadata& metadata) {
  pugi::xml_document input;
  // After a parse error, such as trailing padding, the nodes before the error are still valid.
  input.load_buffer(packet.data(), std::min(packet.size(), kMaxPacketSize));
  XmpFilter filter;
  filter.CopyDescriptions(input);
  metadata.xmp = filter.FormatPacket();
  if (!metadata.orientation && filter.orientation() >= 1 && filter.orientation() <= 8) {
    metadata.orientation = filter.orientation();
  }
}

std::string LimitXmpSize(const std::string& packet, size_t max_size) {
  if (packet.size() <= max_size) return packet;
  pugi::xml_document document;
  document.load_string(packet.c_str(), pugi::parse_default | pugi::parse_pi);
  pugi::xml_node description = document.first_element_by_path("x:xmpmeta/rdf:RDF/rdf:Description");
  std::multimap<size_t, pugi::xml_node, std::greater<>> properties;  // By size.
  for (const pugi::xml_node property : description.children()) {
    properties.emplace(Serialize(property).size(), property);
  }
  size_t size = Serialize(document).size();
  for (const auto& [property_size, property] : properties) {
    if (size <= max_size) break;
    description.remove_child(property);
    size -= property_size;
  }
  return Serialize(document);
}

}  // namespace recon
