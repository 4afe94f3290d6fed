//! Which cloud to reach, and with which credential.

use std::path::PathBuf;

use url::Url;

use super::field::{Field, Section};
use crate::config::{Cloud, Connection, Credential, Login, ManagedIdentity, Secret, names};

const TENANT: &str = "AZURE_TENANT_ID";
const CLIENT: &str = "AZURE_CLIENT_ID";
const SECRET: &str = "AZURE_CLIENT_SECRET";
/// AKS gives it to every pod with a workload identity.
const AUTHORITY: &str = "AZURE_AUTHORITY_HOST";
const TOKEN_FILE: &str = "AZURE_FEDERATED_TOKEN_FILE";

/// Looks up an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub fn connection(root: &Section<'_>, login: Login, environment: Environment<'_>) -> Connection {
    let [tenant, client, secret, token_file] =
        [TENANT, CLIENT, SECRET, TOKEN_FILE].map(|variable| environment(variable).unwrap_or_default());
    let keys = CredentialKeys {
        tenant: root.field("tenantId").overridden_by(TENANT, &tenant),
        client: root.field("aadClientId").overridden_by(CLIENT, &client),
        secret: root.field("aadClientSecret").overridden_by(SECRET, &secret),
        token_file: root.field("aadFederatedTokenFile").overridden_by(TOKEN_FILE, &token_file),
        use_workload: root.field("useFederatedWorkloadIdentityExtension").is_true() || !token_file.trim().is_empty(),
        use_managed: root.field("useManagedIdentityExtension").is_true(),
        managed: root.field("userAssignedIdentityID"),
        certificate: root.field("aadClientCertPath"),
        password: root.field("aadClientCertPassword"),
        identity_file: root.field("aadMSIDataPlaneIdentityPath"),
    };
    let tenant = keys.tenant.parsed(names::tenant);
    refuse_second_tenant(root, tenant);
    let configured = if login == Login::AzureCli { None } else { keys.credential(tenant.unwrap_or_default()) };
    if configured.is_none() && login == Login::Configured && !keys.identity_file.is_set() {
        // A chart that was installed unedited has a placeholder here, which is the better hint.
        keys.client.text();
        root.report.refuse(format!(
            "no credential is configured; set {TOKEN_FILE} or useFederatedWorkloadIdentityExtension, \
             useManagedIdentityExtension, aadClientSecret or aadClientCertPath"
        ));
    }
    let printable_ascii = |text: &str| text.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    Connection {
        cloud: cloud(root, environment),
        credential: configured.unwrap_or(Credential::AzureCli { tenant: tenant.map(str::to_owned) }),
        user_agent: root
            .field("userAgent")
            .parsed(|text| printable_ascii(text).then(|| text.to_owned()).ok_or("use printable ASCII characters")),
    }
}

struct CredentialKeys<'a> {
    tenant: Field<'a>,
    client: Field<'a>,
    secret: Field<'a>,
    token_file: Field<'a>,
    use_workload: bool,
    use_managed: bool,
    managed: Field<'a>,
    certificate: Field<'a>,
    password: Field<'a>,
    identity_file: Field<'a>,
}

impl CredentialKeys<'_> {
    /// The first kind that is configured, without falling back to the next.
    fn credential(&self, tenant: &str) -> Option<Credential> {
        let application = || {
            self.tenant.required(&format!("the tenant's ID, or set {TENANT}"));
            let client = self.client.required(&format!("the identity's client ID, or set {CLIENT}")).text();
            (tenant.to_owned(), client.unwrap_or_default().to_owned())
        };
        let path = |field: &Field<'_>| PathBuf::from(field.text().unwrap_or_default());
        if self.use_workload {
            let (tenant, client) = application();
            let token_file = path(self.token_file.required(&format!(
                "the path of the service account's token, or label the pod azure.workload.identity/use=true so that \
                 it gets {TOKEN_FILE}"
            )));
            Some(Credential::Workload { tenant, client, token_file })
        } else if self.use_managed {
            Some(Credential::Managed(match self.managed.text() {
                None => ManagedIdentity::SystemAssigned,
                Some(id) if id.to_lowercase().contains("/subscriptions/") => ManagedIdentity::ResourceId(id.to_owned()),
                Some(id) => ManagedIdentity::ClientId(id.to_owned()),
            }))
        } else if self.secret.is_set() {
            let (tenant, client) = application();
            let secret = self.secret.secret().unwrap_or_else(|| Secret::new(""));
            Some(Credential::Secret { tenant, client, secret })
        } else if self.certificate.is_set() {
            let (tenant, client) = application();
            Some(Credential::Certificate {
                tenant,
                client,
                path: path(&self.certificate),
                password: self.password.secret(),
            })
        } else {
            if self.identity_file.is_set() {
                self.identity_file
                    .refuse("identity credential files are not supported; use another kind of credential");
            }
            None
        }
    }
}

fn refuse_second_tenant(root: &Section<'_>, tenant: Option<&str>) {
    let network_tenant = root.field("networkResourceTenantID");
    if network_tenant.text().is_some_and(|other| !other.eq_ignore_ascii_case(tenant.unwrap_or_default())) {
        network_tenant.refuse("cross-tenant networks are not supported; remove the key, or make it equal tenantId");
    }
    let vault = root.field("auxiliaryTokenProvider");
    if vault.is_set() {
        vault.refuse("tokens from Key Vault are not supported; remove the key");
    }
}

fn cloud(root: &Section<'_>, environment: Environment<'_>) -> Cloud {
    let (name, endpoint) = (root.field("cloud"), root.field("resourceManagerEndpoint"));
    let spelled = name.text();
    let authority = environment(AUTHORITY).and_then(|url| Url::parse(url.trim()).ok());
    let implied = match authority.as_ref().and_then(Url::host_str) {
        Some("login.chinacloudapi.cn" | "login.partner.microsoftonline.cn") => "AzureChinaCloud",
        Some("login.microsoftonline.us") => "AzureUSGovernment",
        _ => "AzureCloud",
    };
    let known = match spelled.unwrap_or(implied).to_lowercase().as_str() {
        "azurepubliccloud" | "azurecloud" => Some((Cloud::Public, "https://management.azure.com/")),
        "azurechinacloud" => Some((Cloud::China, "https://management.chinacloudapi.cn/")),
        "azureusgovernment" | "azureusgovernmentcloud" => {
            Some((Cloud::UsGovernment, "https://management.usgovcloudapi.net/"))
        }
        "azurestackcloud" => {
            name.refuse("Azure Stack is not supported");
            None
        }
        _ if endpoint.is_set() => None,
        _ => {
            name.refuse(
                "use AzurePublicCloud, AzureChinaCloud or AzureUSGovernmentCloud, or set resourceManagerEndpoint",
            );
            None
        }
    };
    match (https_url(&endpoint, root), known) {
        // A cloud's own endpoint adds nothing, and may list that cloud under another of its names.
        (Some(endpoint), Some((cloud, usual))) if endpoint.as_str() == usual => cloud,
        (Some(endpoint), _) => Cloud::Custom { endpoint, name: spelled.map(str::to_owned) },
        (None, known) => known.map_or(Cloud::Public, |(cloud, _)| cloud),
    }
}

fn https_url(field: &Field<'_>, root: &Section<'_>) -> Option<Url> {
    const ALLOWED: &str = "use an https:// URL without a user, query or fragment";
    let text = field.text()?;
    // These parts may hold a secret, so the value is not quoted.
    if text.contains(['@', '?', '#']) {
        root.report.refuse(format!("{}: {ALLOWED}", field.name));
        return None;
    }
    field.parsed(|text| Url::parse(text).ok().filter(|url| url.scheme() == "https").ok_or(ALLOWED))
}
