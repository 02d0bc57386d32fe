#include "server/http/listener.h"

#include <netinet/tcp.h>

#include <boost/asio/ip/v6_only.hpp>
#include <set>

#include "support/errors.h"

namespace gnomon::server {
namespace {

using boost::asio::ip::tcp;

/// Accepted sockets inherit the options.
tcp::acceptor open_listener(boost::asio::io_context& io, const tcp::endpoint& endpoint) {
  tcp::acceptor acceptor(io, endpoint.protocol());
  acceptor.set_option(tcp::acceptor::reuse_address(true));
  acceptor.set_option(tcp::no_delay(true));
  if (endpoint.address().is_v6()) acceptor.set_option(boost::asio::ip::v6_only(false));
  // Otherwise the kernel buffers megabytes for a slow reader, and hides its progress.
  const int max_unsent_bytes = 128 << 10;
  setsockopt(acceptor.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &max_unsent_bytes,
             sizeof max_unsent_bytes);
  acceptor.bind(endpoint);
  acceptor.listen(UINT16_MAX);  // The kernel reduces the backlog to net.core.somaxconn.
  return acceptor;
}

}  // namespace

std::vector<tcp::acceptor> open_listeners(boost::asio::io_context& io, const std::string& host,
                                          int port) {
  boost::system::error_code error;
  std::set<boost::asio::ip::address> addresses;
  for (const auto& entry : tcp::resolver(io).resolve(host, "0", tcp::resolver::passive, error))
    addresses.insert(entry.endpoint().address());
  std::vector<tcp::acceptor> acceptors;
  for (const auto& address : addresses) {
    try {
      acceptors.push_back(open_listener(io, {address, static_cast<uint16_t>(port)}));
      port = acceptors.back().local_endpoint().port();
    } catch (const boost::system::system_error& failure) {
      // "localhost" resolves to ::1 even if IPv6 is disabled, so only a port conflict is fatal.
      error = failure.code();
      if (error == boost::asio::error::address_in_use) break;
    }
  }
  if (acceptors.empty() || error == boost::asio::error::address_in_use)
    throw_error<Error>("cannot listen on {} port {}: {}", host, port, error.message());
  return acceptors;
}

}  // namespace gnomon::server
