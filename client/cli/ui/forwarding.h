// Translates the page's HTTP requests into gRPC calls. Only the page uses this protocol.
//
// A request is multipart/form-data with the files `image` and, optionally, `mask`. A response is a
// sequence of JSON lines. It ends either with a line {"error": MESSAGE}, or with a line that has a
// `result`, followed by the bytes of the output file.
#pragma once

#include <httplib.h>

#include "client/client.h"

namespace recon {

// Converts `image` to an upright PNG without metadata, which any browser can display. The lines are
// DegradeResponse messages.
void ForwardConversion(const Client& client, const httplib::Request& request,
                       httplib::Response& response);

// The field `request` is a ReconstructRequest in JSON, without its files. The lines are
// ReconstructResponse messages. Closing the connection cancels the job at its next message.
// `client` must outlive `response`.
void ForwardReconstruction(const Client& client, const httplib::Request& request,
                           httplib::Response& response);

}  // namespace recon
