//! The builder's settings that say how to reach the nodes, and the endpoints that they make.

use std::sync::Arc;

use super::credentials::Password;
use crate::format::invalid::Invalid;
use crate::runtime::engine::Endpoint;
#[cfg(feature = "tls")]
use crate::transport::tls::{Tls, TlsSettings, check_server_name};
use crate::transport::url::address::Address;
use crate::transport::url::address_map::AddressMap;
use crate::transport::url::login::Secret;
use crate::transport::url::parse::{Given, parse_all};

/// The part of a builder's settings that says how to reach the nodes and sign in.
#[derive(Clone, Default)]
pub(super) struct NodeSettings {
    pub(super) given: Vec<Given>,
    pub(super) username: Option<Secret>,
    pub(super) password: Option<Password>,
    pub(super) address_map: Vec<(String, String)>,
    pub(super) min_replicas: u8,
    #[cfg(feature = "tls")]
    pub(super) tls: TlsSettings,
}

impl NodeSettings {
    /// Makes an endpoint for each node. Where a node's URL and a setting for all nodes differ, the
    /// URL wins.
    pub(super) fn endpoints(&self) -> Result<Vec<Endpoint>, Invalid> {
        let mut addresses = parse_all(&self.given)?;
        let map = Arc::new(AddressMap::new(&self.address_map)?);
        let password = self.password.clone().map(Password::opened).transpose()?;
        for address in &mut addresses {
            let login = &mut address.login;
            login.username = login.username.take().or_else(|| self.username.clone());
            if let (None, Some(password)) = (&login.password, &password) {
                (login.password, login.hint) = (password.fixed(), None);
                address.source = password.source();
            }
            address.min_replicas.get_or_insert(self.min_replicas);
            address.map = Arc::clone(&map);
        }
        #[cfg(feature = "tls")]
        self.secure(&mut addresses)?;
        for address in addresses.iter().filter(|address| address.is_unverified()) {
            log::warn!("the certificate of node {} is not checked", address.name);
        }
        let endpoint = |address: Address| Endpoint {
            name: Arc::clone(&address.name),
            min_replicas: address.min_replicas.unwrap_or(0),
            is_vote: address.votes.is_some(),
            dial: Arc::new(address),
        };
        Ok(addresses.into_iter().map(endpoint).collect())
    }

    /// Gives the TLS settings to each address that uses TLS.
    #[cfg(feature = "tls")]
    pub(super) fn secure(&self, addresses: &mut [Address]) -> Result<(), Invalid> {
        if !addresses.iter().any(Address::uses_tls) {
            if self.tls.is_given() {
                return Err(Invalid::new(
                    "TLS settings were given, but no node's URL starts with rediss://",
                ));
            }
            return Ok(());
        }
        let tls = Arc::new(Tls::new(&self.tls)?);
        for address in addresses.iter_mut().filter(|address| address.uses_tls()) {
            address.server_name = address.server_name.take().or(self.tls.server_name.clone());
            if let Some(name) = &address.server_name {
                check_server_name(name)?;
            }
            address.tls = Some(Arc::clone(&tls));
        }
        Ok(())
    }
}
