#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <string>
#include <vector>

namespace gnomon::server {

/// Listens on every local address of `host`, with one port. `port` 0 selects a free one.
std::vector<boost::asio::ip::tcp::acceptor> open_listeners(boost::asio::io_context& io,
                                                           const std::string& host, int port);

}  // namespace gnomon::server
